#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: IBSA_ARGS=notices=Y
#
# Virtual functions as mlx4 has them: slot 0 is an alias, and the LID and QP1 are sim1's.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

# The neighbour has sim1's slot 1, which is the first that seems free to vf.
wire add neighbour --function-of sim1
wire add vf --function-of sim1 --gids 8
! has_udping || modprobe udping
shared=$(lid sim1) far=$(lid sim2)
own=$(wire get vf gid) next=$(wire get neighbour gid) peer=$(wire get sim2 gid)

is_an_alias() {
	assert_eq "$(lid vf) $(gid vf)" "$shared $(gid sim1 2)"
	assert_eq "$(ibsa -C sim2 --json lookup "$own" | jq -r .port_guid)" "$(guid sim1)"
}

gets_its_own_replies() {
	wire clear
	assert_eq "$(ibsa -C vf --json path "$peer" | jq -c '[.sgid, .slid, .dlid]')" "[\"$own\",$shared,$far]"
	assert_eq "$(wire log --from sim0 --attr path | jq -r '"\(.to) \(.fate)"' | sort -u)" 'vf delivered'
}

# echoes FROM TO DESTINATION: the adapter TO, and no other, gets FROM's datagram and sees its GID.
echoes() {
	wire clear
	assert_eq "$(udping "$1" ping "$3" "$(udping "$2" qpn)")" \
		"echo from LID $(lid "$2"), which saw LID $(lid "$1") and GID $(wire get "$1" gid)"
	assert_eq "$(wire log --kind ud | jq -r .to | paste -sd ' ')" "$2 $1"
}

misses_without_a_grh() {
	wire clear
	udping sim2 ping "$shared" "$(udping vf qpn)" || true
	assert_eq "$(wire log --kind ud --from sim2 | jq -r .to)" sim1
}

same_fabric() {
	assert_eq "$(ibsa -C vf --json fabric)" "$(ibsa -C sim1 --json fabric)"
	ibsa -C vf fabric --cache from-function
	ibsa -C sim1 fabric --cache from-port
	cmp from-function from-port
}

traces() {
	assert_eq "$(ibsa -C vf --json trace "$peer")" "$(ibsa -C sim1 --json trace "$peer")"
	assert_eq "$(ibsa -C sim2 --json trace "$own" | jq .dlid)" "$shared"
}

spares_its_neighbours() {
	wire clear
	assert_fails 'virtual function' ibsa -C vf alias add 0x0002c9aa00000001
	assert_eq "$(wire count --attr guid-info)" 0
	assert_eq "$(wire get neighbour gid)" "$next"
	assert_eq "$(ibsa -C sim2 --json path "$next" | jq .dlid)" "$shared"
}

notices() { ibsa -C "$1" --json ports | jq -r '.[0].notices'; }

# Prints the traps that the SA has the port down for.
traps() {
	diag saquery sim0 InformInfoRecord "$(gid sim1)" | sed -n 's/.*trap_num\.*//p' | sort -n | paste -sd ' '
}

claims_no_notices() {
	wait_for prints unavailable notices vf
	probe subscribe vf 1 trap=66 && expect ret=-EOPNOTSUPP
}

leaves_subscriptions_alone() {
	wait_for prints '64 65 68 69' traps
	wire clear
	wire remove vf
	wire add vf --function-of sim1 --gids 8
	wait_for prints unavailable notices vf
	wire remove vf
	assert_eq "$(wire count --from vf --attr inform-info)" 0
	assert_eq "$(traps)" '64 65 68 69'
}

reports_go_to_the_port() {
	wire clear
	wire unlink host15
	wait_for sent --to sim1 --method report
	assert_eq "$(wire count --to neighbour --method report)" 0
}

finds_the_peer() { ibsa -C vf cache flush && ibsa -C vf path "$peer" >/dev/null; }

survives_a_restart() {
	opensm_restart
	wait_for finds_the_peer
	wait_for echoes sim2 vf "$own"
}

check "a function has its port's LID, and an alias that the SA knows" is_an_alias
check "the SA's replies reach the function that asked" gets_its_own_replies
check_with_udping "a datagram without a GRH goes to the physical function" misses_without_a_grh
check_with_udping "a datagram to a function has a GRH" echoes sim2 vf "$own"
check_with_udping "a datagram from a function has a GRH, so that the echo returns" echoes vf sim2 "$peer"
check_with_udping "so has one between two functions of a port" echoes vf neighbour "$next"
check "fabric shows a function what it shows its port" same_fabric
check "trace works from and to a function" traces
check "a function writes no alias over its neighbour's slot" spares_its_neighbours
check "a function claims no notices" claims_no_notices
check "OpenSM's Reports reach the physical function alone" reports_go_to_the_port
check_with_udping "a function works after OpenSM restarts" survives_a_restart
check "a function that comes and goes leaves the port's subscriptions alone" leaves_subscriptions_alone
