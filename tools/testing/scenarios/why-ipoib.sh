#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: FABRIC=no HOSTS=4
#
# What `ibsa why` makes of IPoIB's faults, of a port that the SM does not serve, and of a bad record.

. /lab/lib.sh

# attach PORT NAMESPACE INTERFACE ADDRESS
attach() {
	[[ -e /run/netns/$2 ]] || ip netns add "$2"
	ip link set "$(wait_for ipoib_interface "$1")" netns "$2" name "$3"
	printf '%s\n' "address add $4/24 dev $3" "link set $3 up" 'link set lo up' | ip -n "$2" -batch -
	# So that a slow guest does not see a neighbour entry lapse by itself.
	ip netns exec "$2" sh -c "tee /proc/sys/net/ipv[46]/neigh/$3/delay_first_probe_time <<E >/dev/null
900
E"
	wait_for has_carrier -n "$2" link show "$3"
}

pings() { ip netns exec "$1" ping -q -c 1 -W 2 "$2" >/dev/null; }

# says REGEX NAMESPACE ARGUMENT...: of the cause, its evidence and its remedy.
says() {
	local report
	report=$(ip netns exec "$2" ibsa -t 20000 --json why "${@:3}") || true
	assert_match "$(jq -r '"\(.cause) on \(.device): \(.evidence); \(.remedy)"' <<<"$report")" "$1"
}

no_group() {
	ip -n one link add link i1 name data up type ipoib pkey 0x8011
	ip -n one address add 10.0.1.1/24 dev data
	says '^no_carrier.*0x0011 has no broadcast group.*flag "ipoib"' one 10.0.1.2
	says '^no_carrier.*0x0011 has no broadcast group' one -C sim1 --pkey 0x11 host2
	says '^none' one -C sim1 host2
}

refused_join() {
	ip -n one link add link i1 name fast up type ipoib pkey 0x8012
	says '^no_carrier.*refuses the join.*needs 200 Gb/s.*has 100 Gb/s' one -C sim1 --pkey 0x12 host2
}

# moved ADDRESS/LENGTH [OPTION]
moved() {
	ip -n two address add "$1" dev i2 "${@:2}"
	wait_for pings one "${1%/*}"
	says '^none' one "${1%/*}"
	ip -n two address delete "$1" dev i2
	says '^peer_interface_down.*though the port of "host2" is up' one "${1%/*}"
	ip -n zero address add "$1" dev i0 "${@:2}"
	says '^wrong_neighbour.*named "host2".*"host0".* now answers' one "${1%/*}"
	wait_for pings one "${1%/*}"
}

two_ports_answer() {
	ip -n zero link set i0 netns two
	printf '%s\n' 'address add 10.0.0.3/24 dev i0' 'link set i0 up' | ip -n two -batch -
	wait_for has_carrier -n two link show i0
	wait_for pings one 10.0.0.2
	ip -n one neighbour show 10.0.0.2 | grep -o 'lladdr [^ ]*' >before
	says '^wrong_neighbour.*several ports answer ARP.*arp_ignore=1' one 10.0.0.2
	assert_eq "$(ip -n one neighbour show 10.0.0.2 | grep -o 'lladdr [^ ]*')" "$(<before)" "the entry"
	ip netns exec two sh -c 'echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore'
	ip -n one neighbour flush all
	says '^none' one 10.0.0.2
}

# Both rails of "two" are in one IP subnet, and the main table knows only i2.
source_routing() {
	says '^none on sim2' two 10.0.0.1
	says '^source_routing on sim0: packets from 10.0.0.3, the address of i0, leave by i2' two -C sim0 10.0.0.1
	ip -n two route add 10.0.0.0/24 dev i0 table 201
	ip -n two rule add from 10.0.0.3 table 201
	says '^none on sim0' two -C sim0 10.0.0.1
}

# Only i2 is in that IP subnet, so its faults are not sim0's.
other_rail() {
	ip -n one address add 10.0.2.1/24 dev i1
	ip -n two address add 10.0.2.2/24 dev i2
	assert_eq "$(ip netns exec two ibsa -C sim0 --json why 10.0.2.1 | jq -c '[.cause, .device, (.steps | tostring | test("i2"))]')" \
		'["none","sim0",false]'
}

# Waiting for each in turn would take 3 seconds, by when the first has long been given up.
dead_hosts() {
	ip netns exec one ibsa --json ping '10.0.0.[200-219]' 10.0.0.2 >objects 2>/dev/null &
	wait_for prints 20 sh -c 'ip -n one neighbour show nud incomplete | grep -c "^10.0.0.2.. "'
	refute wait $!
	assert_eq "$(jq -sc 'map(.received) | [length, add]' objects)" '[21,3]'
}

# The DLID is at byte 96 of the reply. OpenSM sends no such record, so it is forged.
malformed() {
	local dlid
	trap 'wire heal' EXIT
	for dlid in 0000 0777; do
		wire heal
		wire mangle --patch 96=$dlid --to sim1 --attr path --gid "$(gid sim2)"
		says '^malformed_record.*no switch is at fault' one -C sim1 "$(gid sim2)"
	done
}

unserved() {
	trap 'wire port sim1 --restore' EXIT
	wire port sim1 --state down --lid 65535
	says '^no_sm.*though its link is up.*virtual function' one -C sim1 host2
}

printf '%s\n' 'Default=0x7fff, ipoib : ALL=full;' 'Data=0x11 : ALL=full;' 'Fast=0x12, ipoib, rate=17 : ALL=full;' >partitions
LMC=0 OPENSM_ARGS="-P $PWD/partitions" WIRE_ARGS='--node host0 --node host1 --node host2' fabric_up
modprobe -a ibsa ib_ipoib
attach sim0 zero i0 10.0.0.3
attach sim1 one i1 10.0.0.1
attach sim2 two i2 10.0.0.2
ip -n one address add fd00::1/64 dev i1 nodad
check "a partition without a broadcast group is named, by address and by name" no_group
check "so is a group that is too fast for the port" refused_join
check "an IPv4 address that has gone, or moved unannounced" moved 10.0.0.100/24
check "an IPv6 address that has" moved fd00::100/64 nodad
check "two ports that answer ARP for one address" two_ports_answer
check "a rail whose packets leave by another" source_routing
check "with -C, another rail's interface is not examined" other_rail
check "ping asks for many neighbours at once" dead_hosts
check "a malformed record is not blamed on a switch" malformed
check "a port that the SM does not serve is not blamed on its cable" unserved
