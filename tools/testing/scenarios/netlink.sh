#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Who may ask what, and requests that are malformed or never answered.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

unprivileged() { setpriv --reuid 65534 --regid 65534 --clear-groups ibsa -C sim1 "$@"; }

can_read() {
	local list
	resolve "dlid=$(lid sim2)"
	for list in ports stats mcast alias; do unprivileged $list >/dev/null; done
	assert_eq "$(unprivileged --json cache | jq '.[0].dlid')" "$(lid sim2)"
}

cannot_act() {
	local words
	wire clear
	for words in 'cache flush' 'cache prefetch' 'mcast join ff12::1' 'mcast leave ff12::1' 'alias add' \
		'path 4' 'ah 4' 'multipath 0x00000001' 'lookup 4' 'trace 4' fabric; do
		# shellcheck disable=SC2086
		assert_fails 'no permission.*CAP_NET_ADMIN' unprivileged $words
	done
	assert_eq "$(wire count --from sim1)" 0
}

waiting() { ibsa -C sim1 --json ports | jq '.[0].waiting'; }

slow_sa() {
	local stuck
	afresh
	wire drop --from sim1 --attr path
	ibsa -C sim1 -t 60000 path 4 &
	stuck=$!
	wait_for prints 1 waiting
	ibsa -C sim2 path 4 >/dev/null
	assert kill $stuck
	refute wait $stuck
	wait_for -t 20 prints 0 waiting
	wire heal
}

visible() { ip netns exec "$1" ibsa --json ports 2>/dev/null | jq -r 'map(.device) | sort | join(" ")'; }

namespaces() {
	rdma system set netns exclusive
	ip netns add tenant
	assert_eq "$(visible tenant)" ''
	rdma dev set sim2 netns tenant
	assert_eq "$(visible tenant)" sim2
	assert_fails sim2 ibsa -C sim2 path 4
	assert_fails sim1 ip netns exec tenant ibsa -C sim1 path 4
	ip netns exec tenant ibsa path 4 >/dev/null
	ip netns delete tenant
	wait_for ibsa -C sim2 path 4 >/dev/null
}

share_devices_again() { ip -all netns delete && wait_for rdma system set netns shared; }
trap share_devices_again EXIT

settled
check "an unprivileged user can read" can_read
check "but cannot flush, join or query" cannot_act
check "a slow SA blocks no other caller, and a signal ends the wait" slow_sa
check "a network namespace sees only its own adapters" namespaces
check "malformed requests are refused, with the reason" garble sim1
