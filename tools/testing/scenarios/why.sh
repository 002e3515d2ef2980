#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: FABRIC=no HOSTS=4
#
# Each cause that `ibsa why` names, under full and under limited membership of the default partition.

. /lab/lib.sh

MODULE=${MODULE-ibsa}
BLUE=0x10 ONLY_PEER=0x20 ONLY_SOURCE=0x30 BOTH_LIMITED=0x40 FORBIDDEN_SERVICE=0x666

# partitions full|limited
partitions() {
	local source peer
	source=$(guid sim1) peer=$(guid sim2)
	cat >/tmp/partitions <<-END
		Default=0x7fff : ALL=$1, SELF=full;
		Blue=$BLUE, ipoib : $source=full, $peer=full;
		Red=$ONLY_PEER : $peer=full;
		Green=$ONLY_SOURCE : $source=full;
		Grey=$BOTH_LIMITED : $source=limited, $peer=limited;
	END
}

# The SM sweeps only when told to, so that a fault stays, and a restart gives a port no event.
start_fabric() {
	printf '%s\n' 'sweep_interval 0' 'sweep_on_trap FALSE' 'no_clients_rereg TRUE' "lmc $LMC" \
		'transaction_timeout 1000' 'long_transaction_timeout 1000' 'force_log_flush TRUE' >/tmp/opensm.conf
	printf '%s\n' qos-levels qos-level 'name: DEFAULT' 'sl: 0' end-qos-level \
		qos-level 'name: Elsewhere' 'sl: 0' 'pkey: 0x7e' end-qos-level end-qos-levels \
		qos-match-rules qos-match-rule "service-id: $FORBIDDEN_SERVICE" 'qos-level-name: Elsewhere' \
		end-qos-match-rule end-qos-match-rules >/tmp/qos
	OPENSM_ARGS='-F /tmp/opensm.conf -P /tmp/partitions -Q -Y /tmp/qos'
	modprobe -a ib_umad simhca
	wire start "$TOPOLOGY" --node host0 --node host1 --node host2
	partitions full
	opensm_start
	modprobe -a ${MODULE:+"$MODULE"} ib_ipoib
}

# blue_up N: gives simN the interface blueN, with 10.0.0.N, in a namespace of its own.
blue_up() {
	ip netns add "sim$1"
	ip link add link "$(wait_for ipoib_interface "sim$1")" name "blue$1" type ipoib pkey $BLUE
	ip link set "blue$1" netns "sim$1"
	printf '%s\n' "address add 10.0.0.$1/24 dev blue$1" "link set blue$1 up" | ip -n "sim$1" -batch -
	# A restart that tells no port leaves the broadcast group empty, so the neighbour must not lapse.
	ip netns exec "sim$1" sh -c "echo 900 >/proc/sys/net/ipv4/neigh/blue$1/delay_first_probe_time"
}

pings() { ip netns exec sim1 ping -q -c 1 -W 1 10.0.0.2 >/dev/null; }

why() { ibsa -C sim1 -t 20000 "$@"; }
impatient() { ibsa -C sim1 -t 1500 "$@"; }
by_ip() { ip netns exec sim1 ibsa -t 20000 "$@"; }
without_smps() { unshare -m sh -c 'busybox mount -t tmpfs none /dev/infiniband && exec ibsa -C sim1 -t 20000 "$@"' - "$@"; }

# says CAUSE REGEX RUNNER ARGUMENT...: the cause, the exit status, and words of the report.
says() {
	local status=0
	report=$("$3" --json why "${@:4}" 2>errors) || status=$?
	[[ $report == *"\"cause\":\"$1\""* ]] || fail "why ${*:4}: expected $1: $report $(<errors)"
	assert_match "$report" "$2"
	if [[ $1 == none ]]; then assert_eq $status 0 status; else assert_eq $status 1 status; fi
}

# example NAME RUNNER ARGUMENT...: keeps an output that the manual shows.
example() { "$2" why "${@:3}" &>"/tmp/$1.example" || true; }

documented() {
	local name shown manual
	manual=$(sed 's/^    //' /src/Documentation/troubleshooting.rst | tr -d 0-9)
	tail -n 99 /tmp/*.example
	for name in partition outdated route; do
		shown=$(tr -d 0-9 <"/tmp/$name.example")
		[[ $shown == *Remedy* && $manual == *"$shown"* ]] || fail "the manual does not show $name.example"
	done
}

sweeps() { grep -c 'SUBNET UP' /var/log/lab/opensm-sim0.log; }
swept_since() { (($(sweeps) > $1)); }

# sweep_on HUP|CONT: OpenSM sweeps up to 10 seconds after either, which would mend a later test's fault.
sweep_on() {
	local before
	before=$(sweeps)
	opensm_signal "$1"
	wait_for swept_since "$before"
}

sweep() {
	sweep_on HUP
	wait_for -t 60 says none '' why "$peer"
}

healthy() {
	local address
	for address in "$peer" "$(($(lid sim2) + 1))" HOST2; do
		says none 'host1.*leaf1.*spine.*leaf2.*host2.*host2.*leaf2.*spine.*leaf1.*host1' why "$address"
	done
	wait_for -t 60 pings
	says none '"device":"sim1".*"pkey":32784.*what blue1 holds is what the SA says' by_ip 10.0.0.2
}

unknown_destination() {
	local address
	for address in 0x0002c9aa00000099 3000 nobody fec0:0:0:9::1; do says unknown_destination '' why $address; done
	[[ $membership == limited ]] || says unknown_destination 'nobody answers .* on blue1' by_ip 10.0.0.9
}

source_not_member() { says source_not_member 'add this port to 0x0020' why --pkey $ONLY_PEER "$peer"; }

# Under limited membership the SA does not even show host3.
destination_not_member() {
	local address
	says destination_not_member "add $(guid sim2) to 0x0030" why --pkey $ONLY_SOURCE "$peer"
	for address in "$stranger" "$stranger_lid" host3; do
		says destination_not_member "add $stranger to 0x0010" why --pkey $BLUE "$address"
	done
	[[ $membership == limited ]] || example partition why --pkey $BLUE host3
}

limited_membership() {
	says limited_membership 0x0040 why --pkey $BOTH_LIMITED "$peer"
	if [[ $membership == limited ]]; then
		assert_fails 'no such port' why lookup "$stranger"
		says limited_membership 'host3.*0x7fff' why "$stranger"
	else
		says none '4x DDR' why "$stranger"
	fi
}

sa_refuses() {
	says sa_refuses 'QoS policy' why --service-id $FORBIDDEN_SERVICE "$peer"
	# OpenSM denies no path query, so this status is forged. The wire answers with the request's
	# P_Key, which a limited member drops.
	[[ $membership == full ]] || return 0
	wire answer --status 0x0700 --from sim1 --attr path --method get-table
	trap 'wire heal' EXIT
	says sa_refuses denied why "$peer"
}

sa_silent() {
	opensm_signal STOP
	trap 'sweep_on CONT' EXIT
	says sa_silent host0 impatient "$peer"
}

set_width() { diag ibportstate sim0 "$(lid sim2)" 1 width "$1" >/dev/null; }

degraded_link() {
	set_width 1
	trap 'set_width 3' EXIT
	says degraded_link 'leaf2.* port 3 to .*host2.* runs at 1x EDR, and both ends support 4x EDR' why "$peer"
}

unknown() {
	local spine
	if [[ -z $MODULE ]]; then
		assert_fails 'without the ibsa module' without_smps why "$peer"
	elif [[ $membership == limited ]]; then
		says unknown 'cannot open /dev/infiniband' without_smps "$peer"
		says unknown 'may be hiding it' without_smps "$stranger"
	else
		says none 'as the SM last saw it' without_smps "$peer"
	fi
	spine=$(wire route sim1 "$(lid sim2)" | grep -o 'spine.')
	wire ibsim "Error \"$spine\" 100"
	trap 'wire ibsim "Error \"'"$spine"'\" 0"' EXIT
	says unknown 'as far as .*leaf1.*answers no SMP' impatient "$peer"
}

# The peer's LIDs go over both spines, and the way back over one.
route_broken() {
	local cable spine lid there='' elsewhere=''
	cable=$(wire route sim2 "$(lid sim1)" | grep leaf2)
	spine=$(wire route sim2 "$(lid sim1)" | grep -o 'spine.')
	for lid in $(seq "$(lid sim2)" $(($(lid sim2) + 3))); do
		if [[ $(wire route sim1 "$lid") == *"$spine"* ]]; then there=$lid; else elsewhere=$lid; fi
	done
	wire unlink "$cable"
	says route_broken '"route","result":"fault"[^}]*'"$spine"'[^}]*no link' why "$there"
	says route_broken '"route","result":"ok".*"return","result":"fault"[^}]*leaf2[^}]*no link' why "$elsewhere"
	[[ $membership == full ]] || example route why "$there"
	wire relink "$cable"
	says route_broken 'is not active' why "$there"
}

port_down() {
	wire unlink sim1
	wait_for port_is down sim1
	says port_down cable why "$peer"
	says port_down sim1 by_ip 10.0.0.2
}

never_configured() {
	wire relink sim1
	wait_for port_is init sim1
	says no_sm 'has configured' why host2
}

sm_died() {
	wait_for -t 60 pings
	why path "$peer" >/dev/null
	opensm_kill
	says no_sm 'host0.*no longer runs one' impatient host2
}

# Does what the last report's remedy says in quotes.
apply() { eval "$(jq -r .remedy <<<"$report" | grep -o "\"$1[^\"]*\"" | tr -d '"' | sed 's/ip link/ip -n sim1 link/g')"; }

outdated_path() {
	local old
	old=$(lid sim2)
	move_lid sim2 $((old + 200))
	if [[ $MODULE ]]; then
		says outdated_path "holds DLID $old from .* now gives DLID $((old + 200))" why "$peer"
		[[ $membership == limited ]] || example outdated by_ip 10.0.0.2
		apply ibsa
	fi
	says none '' why "$peer"
	refute pings
	says outdated_path "blue1 holds DLID $old,.*no flush repairs" by_ip 10.0.0.2
	apply 'ip link'
	wait_for -t 60 pings
	says none '' by_ip 10.0.0.2
}

# IPoIB renews its paths after a port event, but only when it next sends.
renewed_path() {
	move_lid sim2 $(($(lid sim2) + 200))
	wire event sim1 reregister
	wait_for has_carrier -n sim1 link show blue1
	says none 'what blue1 holds is what the SA says' by_ip 10.0.0.2
}

start_fabric
blue_up 1
blue_up 2
peer=$(gid sim2)
read -r stranger stranger_lid < <(ibsa -C sim0 --json lookup host3 | jq -r '"\(.port_guid) \(.base_lid)"')
for membership in full limited; do
	if [[ $membership == limited ]]; then
		partitions limited
		sweep_on HUP
		wait_for says limited_membership '' why "$stranger"
	fi
	check "$membership: none" healthy
	for cause in unknown_destination source_not_member destination_not_member limited_membership sa_refuses \
		sa_silent degraded_link unknown route_broken port_down; do
		check "$membership: $cause" $cause
	done
	check "$membership: no_sm, for a port that none has configured" never_configured
	sweep
	check "$membership: no_sm, when it has died" sm_died
	check "$membership: outdated_path, which its remedies repair" outdated_path
done
check "a path that IPoIB is about to renew is no fault" renewed_path
if [[ $MODULE ]]; then
	check "the manual shows these outputs, but for their numbers" documented
else
	check "the module stays unloaded" test ! -e /sys/module/ibsa
fi
