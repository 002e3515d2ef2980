#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: TOPOLOGY=tools/testing/lab/one-switch.topology
# kernels: rust
#
# udping floods a watched peer through one kept address handle. VARIABLES=DATAGRAMS=n sets
# the size of the flood.

. /lab/lib.sh

DATAGRAMS=${DATAGRAMS:-4000} NEW_LID=40
modprobe udping
peer=$(gid sim2) qpn=$(udping sim2 qpn)

confirmed() { udping sim1 peers | sed -E 's/.* confirmed ([0-9]+),.*/\1/'; }
has_confirmed() { (($(confirmed) > $1)); }
leads_to() { assert_match "$(udping sim1 peers)" ", LID $1, MTU 2048\$"; }

watches() {
	assert_fails 'No such file' udping sim1 flood "$peer" "$qpn" 1
	udping sim1 watch "$peer"
	assert_fails 'File exists' udping sim1 watch "$peer"
	wait_for leads_to "$(lid sim2)"
	wire clear
	assert_match "$(udping sim1 flood "$peer" "$qpn" 70)" '^70 datagrams of 2048 bytes arrived'
	assert_eq "$(wire log --kind ud --from sim1 | jq -sc 'map(.length) | unique')" '[2048]'
}

repeats_what_is_damaged() {
	wire drop -n 2 --kind ud --from sim1
	wire mangle -n 1 --kind ud --from sim1 --patch 2047=ff
	wire mangle -n 1 --kind ud --from sim1 --truncate 2000
	assert_match "$(udping sim1 flood "$peer" "$qpn" 64)" '^64 datagrams .* ([4-9]|[0-9]{2,}) repeated$'
}

# Slow receipts keep the flood from ending before OpenSM has moved the LID.
through_a_lid_move() {
	local before flood
	before=$(confirmed)
	wire delay 900 --kind ud --from sim2
	udping sim1 flood "$peer" "$qpn" "$DATAGRAMS" >summary &
	flood=$!
	wait_for has_confirmed "$before"
	move_lid sim2 $NEW_LID
	wait_for leads_to $NEW_LID
	assert test "$(confirmed)" -lt $((before + DATAGRAMS - 64))
	wire heal
	wait $flood
	cat summary
	assert_match "$(<summary)" "^$DATAGRAMS datagrams of 2048 bytes arrived"
	assert_eq "$(confirmed)" $((before + DATAGRAMS))
}

pings() { assert_match "$(udping sim1 ping "$peer" "$qpn")" "^echo from LID $NEW_LID,"; }

ends_with_its_adapter() {
	local before flood
	before=$(confirmed)
	udping sim1 flood "$peer" "$qpn" 1000000000 2>error &
	flood=$!
	wait_for has_confirmed "$before"
	wire remove sim1
	refute wait $flood
	assert_match "$(<error)" 'No such device'
}

unloads() {
	udping sim2 watch "$(gid sim0)"
	udping sim2 unwatch "$(gid sim0)"
	assert prints '' udping sim2 peers
	udping sim2 watch "$(gid sim0)"
	assert_match "$(udping sim2 flood "$(gid sim0)" "$(udping sim0 qpn)" 1)" '^1 datagrams'
	rmmod udping ibsa
}

check "a watched peer gets datagrams of the path's MTU" watches
check "datagrams that are lost, changed or cut short are repeated" repeats_what_is_damaged
check "$DATAGRAMS datagrams arrive through one kept AH while the peer's LID moves" through_a_lid_move
check "a ping to a watched peer reaches its new LID" pings
check "a flood ends when its adapter is removed" ends_with_its_adapter
check "udping unloads with a peer watched" unloads
