#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: TOPOLOGY=tools/testing/lab/one-switch.topology
#
# A known path is confirmed before a ULP gets it, by its peer or by the SA, whatever the SM does.
# A guest that stalls takes a peer for silent and asks the SA, so what counts requests may try again.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

TRACING=/sys/kernel/tracing

# Lets every confirmation grow old.
pause() { sleep 1.1 && wire clear; }

probes() { wire count --kind probe --from sim1; }

is_right() { connect "$@" && expect 'ok=[1-9][0-9]*' failed=0 "dlid=$(lid sim2)"; }

confirmed_by() { ibsa -C sim1 --json cache | jq -r ".[] | select(.dlid == $(lid sim2)).confirmed_by" | sort -u; }

know_the_peer() {
	afresh
	wait_for client_is_ready
	for like in ipoib cm srp; do is_right $like; done
}

# by_the_peer LIKE KEY=VALUE...
by_the_peer() {
	afresh
	is_right "$@"
	assert prints sa confirmed_by
	pause
	counts peer_confirmed 1 is_right "$@"
	assert_eq "$(requests) $(probes)" "0 1" "path requests and probes"
	assert prints peer confirmed_by
}

ipoib_never_takes_an_old_word() {
	know_the_peer
	wire clear
	for _ in 1 2 3; do is_right ipoib; done
	assert_eq "$(requests) $(probes)" "0 3" "path requests and probes"
}

share_a_confirmation() {
	know_the_peer
	pause
	is_right cm n=50 together=1
	assert_eq "$(requests) $(probes)" "0 1" "path requests and probes"
}

mute_peer() {
	know_the_peer
	wire drop --kind probe
	pause
	counts peer_silent 1 is_right cm
	wire clear
	for _ in 1 2 3 4; do is_right ipoib; done
	assert_eq "$(requests) $(probes)" "4 0" "path requests and probes"
}

sa_knows_no_path() { refute ibsa -C sim0 path "$1"; }

# peer_gone OPTION...: of the prefetch.
peer_gone() {
	local peer
	peer=$(gid sim2)
	afresh
	ibsa -C sim1 cache prefetch "$@"
	wire unlink sim2
	trap 'wire relink sim2 && opensm_signal HUP && wait_for port_is active sim2' EXIT
	opensm_signal HUP
	wait_for sa_knows_no_path "$peer"
	pause
	counts found_wrong 1 connect cm
	expect error=-EINVAL
	connect ipoib kernel=0
	expect 'error=-E(NXIO|ADDRNOTAVAIL)'
}

# From here on, the SA's answers have another DLID and the old one is deaf, and no event says so.
peer_moved() {
	know_the_peer
	wire mangle --to sim1 --attr path --patch 96=0309
	wire drop --kind probe
	pause
	# Each of the three ULPs had an entry.
	counts found_wrong 3 connect cm
	expect dlid=777
}

peer_renumbered() {
	know_the_peer
	move_lid sim2 400
	wait_for client_is_ready
	for like in ipoib cm srp; do is_right $like; done
}

is_traced() {
	local outcome
	for outcome in peer_replied peer_silent found_wrong; do
		assert grep -q "ibsa_confirm: sim1:1 .* outcome=$outcome" $TRACING/trace
	done
	for outcome in peer_confirmed peer_silent found_wrong; do
		assert_match "$(ibsa stats --prometheus)" "ibsa_${outcome}_total.device=.sim1[^}]*. [1-9]"
	done
}

failover_asks_little() {
	know_the_peer
	opensm_restart
	wait_for client_is_ready
	settled
	wire clear
	for _ in 1 2 3; do is_right cm && is_right ipoib && sleep 1; done
	assert test "$(requests)" -le 2
}

# The lifetimes stand for a long time without an SM.
without_an_sm() {
	know_the_peer
	resolve "dgid=$(gid sim2)"
	tune path_lifetime_ms 1000
	tune stale_lifetime_ms 1000
	opensm_kill
	trap 'tune path_lifetime_ms 300000 && tune stale_lifetime_ms 120000 && opensm_start' EXIT
	sleep 3
	for like in ipoib cm srp; do is_right $like && is_right $like kernel=0; done
	resolve "dgid=$(gid sim2)"
	expect ret=0 stale=0 "dlid=$(lid sim2)"
}

policy() { printf '%s\n' qos-ulps "default : $1" end-qos-ulps >/tmp/qos; }

sa_gives_sl() { prints "$1" eval "ibsa -C sim0 --json path $(gid sim2) | jq .sl"; }

policy_changed() {
	policy 1
	opensm_restart -Q -Y /tmp/qos
	know_the_peer
	expect sl=1
	policy 2
	opensm_signal HUP
	wait_for sa_gives_sl 2
	pause
	for like in ipoib cm srp; do is_right $like && expect sl=2; done
}

hold_outlives_a_failover() {
	afresh
	ibsa -C sim1 cache prefetch --hold 10m --pkey 0xffff --service-id 7 --qos-class 0
	opensm_restart -Q -Y /tmp/qos
	wait_for client_is_ready
	settled
	pause
	is_right cm
	assert_eq "$(requests)" 0 requests
}

# OpenSM logs an error for each port outside a table's partition.
table_logs_no_error() {
	local log=/var/log/lab/opensm-sim0.log errors
	printf '%s\n' 'Default=0x7fff, ipoib : ALL=full;' "Small=0x11 : $(guid sim1)=full, $(guid sim2)=full;" >/tmp/partitions
	opensm_restart -P /tmp/partitions
	wait_for prints false port_says sa_qos
	errors=$(grep -c 'ERR 1F' $log) || assert_eq "$errors" 0
	wait_for ibsa -C sim1 cache prefetch --pkey 0x11
	assert_eq "$(grep -c 'ERR 1F' $log)" "$errors" errors
}

echo 1 >$TRACING/events/ibsa/ibsa_confirm/enable
settled
wait_for client_is_ready
for like in ipoib cm srp; do
	check "$like's known peer is confirmed with no request to the SA" wait_for -t 30 by_the_peer $like
done
check "so is the twin's" wait_for -t 30 by_the_peer cm kernel=0
check "IPoIB takes no confirmation from before it asked" wait_for -t 30 ipoib_never_takes_an_old_word
check "equal queries share a confirmation" wait_for -t 30 share_a_confirmation
check "a peer that never answers is waited for once" wait_for -t 30 mute_peer
check "nobody gets the path to a peer that has gone" peer_gone
check "nor under a hold" peer_gone --hold 10m
check "a peer that has moved is found by the first query" peer_moved
check "so is one to which a new SM gives another LID" peer_renumbered
check "a tracepoint and Prometheus show each outcome" is_traced
echo 0 >$TRACING/events/ibsa/ibsa_confirm/enable
check "a failover costs the SA at most two requests for a known peer" wait_for -t 60 failover_asks_little
check "every ULP reaches a known peer without an SM, and its AH is not stale" without_an_sm
check "a table for a small partition leaves no error in OpenSM's log" table_logs_no_error
check "with QoS on, the first query after a change of policy has the new SL" policy_changed
check "a hold outlives a failover" wait_for -t 60 hold_outlives_a_failover
check "with QoS on too, every ULP reaches a known peer without an SM" without_an_sm
