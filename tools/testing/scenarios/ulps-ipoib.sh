#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: ULPS=ibsa
#
# The kernel's IPoIB, rebuilt on ibsa, while the fabric changes under it.

. /lab/lib.sh

runs_on_ibsa() {
	local imports
	imports=$(nm -u "$(modinfo -n ib_ipoib)")
	assert test -e /sys/module/ibsa/holders/ib_ipoib
	refute grep -wE 'ib_sa_(path_rec_get|cancel_query)|ib_init_ah_attr_from_path' <<<"$imports"
}

pings() { wait_for ip netns exec sim1 ping -q -c 1 -W 2 "$1" >/dev/null; }

pings_both() {
	pings 10.0.0.2
	pings fd00::2
}

# A ping over an address handle from before the change would prove nothing.
asked_again() {
	pings_both
	(($(wire count --to "$1" --from sim1 --attr path) + $(wire count --kind probe --from sim1))) ||
		fail "sim1 has asked neither the SA on $1 nor its peer"
}

follows_the_standby() {
	opensm_standby sim2
	wire clear
	opensm_kill
	wait_for_sm sim2
	wait_for asked_again sim2
	opensm_kill sim2
	opensm_start
}

follows_a_moved_peer() {
	move_lid sim2 400
	pings_both
	assert_eq "$(wire log --kind ud --from sim1 | jq -s 'map(select(.dlid < 49152)) | last.dlid')" 400 DLID
}

ipoib_up sim1 10.0.0.1 fd00::1
ipoib_up sim2 10.0.0.2 fd00::2
check "IPoIB calls ibsa and not the kernel's client" runs_on_ibsa
check "it pings over IPv4" pings 10.0.0.2
check "it pings over IPv6" pings fd00::2
check "it pings after a standby SM takes over" follows_the_standby
check "it pings after OpenSM restarts and moves the peer" follows_a_moved_peer
