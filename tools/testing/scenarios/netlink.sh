#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Who may ask what, and requests that are malformed, batched, abandoned or never answered.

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
		'path 4' 'ah 4' 'multipath 0x00000001' 'lookup 4' 'trace 4' fabric 'ports --ask'; do
		# shellcheck disable=SC2086
		assert_fails 'no permission.*CAP_NET_ADMIN' unprivileged $words
	done
	assert_eq "$(wire count --from sim1)" 0
}

waiting() { ibsa -C sim1 --json ports | jq '.[0].waiting'; }

references() { cat /sys/module/ibsa/refcnt; }

exchange() { /src/tools/testing/netlink/exchange "$1" sim1 "$(lid sim2)"; }

# sunrpc registers a generic netlink family. Its status comes by a file, since no signal would end
# its wait for the lock.
family_comes_and_goes() {
	rm -f registered
	{ modprobe sunrpc && rmmod sunrpc && touch registered; } &
	wait_for -t 30 test -e registered
}

slow_sa() {
	local words stuck=() peer
	peer=$(guid sim2)
	afresh
	wire drop --from sim1
	for words in 'path 4' 'ah 4' 'lookup 4' 'lookup --prefetch' 'cache prefetch' "multipath $peer" fabric \
		'alias add' 'mcast join ff12::1' 'ports --ask'; do
		# shellcheck disable=SC2086
		ibsa -C sim1 -t 60000 $words &
		stuck+=($!)
	done
	# A join is a membership, and no query.
	wait_for prints 9 waiting
	wait_for sent --from sim1 --attr mcmember
	family_comes_and_goes
	ibsa -C sim2 path 4 >/dev/null
	assert_eq "$(waiting)" 9
	assert kill "${stuck[@]}"
	wait
	wait_for -t 20 prints 0 waiting
	wire heal
}

stopped() {
	local asker idle
	idle=$(references)
	afresh
	wire drop --from sim1 --attr path
	ibsa -C sim1 -t 60000 --json path "$(lid sim2)" >path.json &
	asker=$!
	wait_for prints 1 waiting
	kill -STOP $asker
	wait_for -t 20 prints "$idle" references
	wire heal
	kill -CONT $asker
	wait $asker
	assert_eq "$(jq .dlid path.json)" "$(lid sim2)"
}

# The lines are those of a module that served each request within generic netlink's own call. Only
# the cache's dump has gained attributes since: its mask and its record, 41 and 48.
batch() {
	afresh
	diff - <(exchange batch) <<-END
		1: flags 0x0, command 5 with [30]
		1: flags 0x100, ack 0
		2: flags 0x0, command 2 with [25]
		2: flags 0x100, ack 0
		3: flags 0x2, command 4 with [41, 48, 25, 54, 28, 29]
		3: flags 0x2, done 0
		4: flags 0x0, command 2 with [25]
		5: flags 0x200, ack -22 the request needs a destination
		6: flags 0x0, ack -6
		7: flags 0x2, command 16 with [48]
		7: flags 0x2, done 0
		8: flags 0x200, ack -22 there are no destinations, or too many pairs or paths
	END
}

flood() { assert_eq "$(exchange flood | sed -n 1,2p)" "8193: flags 0x200, ack -105 too many requests in one call
1: flags 0x200, ack -22 the request needs a destination"; }

abandoned_dump() {
	local idle
	idle=$(references)
	assert_eq "$(exchange abandon)" $((idle + 1)) "references during the dump"
	wait_for -t 20 prints "$idle" references
}

# while_it_waits CASE: the case takes its second step while its first waits for the SA.
while_it_waits() {
	afresh
	wire hold --to sim1 --attr 0x18
	wait_for prints 1 waiting | exchange "$1" >said &
	wait_for -t 30 test -s said
	wire heal
	wait $!
}

closed_socket() {
	while_it_waits close
	assert_eq "$(<said)" 'Address already in use'
}

shared_socket() {
	while_it_waits shared
	assert_eq "$(cut -d: -f1 said | xargs)" '2 1 1'
}

unloading() {
	local asker
	rmmod ibsa_probe
	wire drop --from sim1 --attr path
	assert_fails 'adapter is gone' ibsa -C sim1 -t 60000 path 12 &
	asker=$!
	wait_for prints 1 waiting
	assert_fails 'in use' rmmod ibsa
	wire remove sim1
	wait $asker
	timeout 60 ibsa monitor 2>heard >/dev/null &
	wait_for grep -q listening heard
	rmmod ibsa
	refute wait $!
	assert grep -q 'was unloaded' heard
}

visible() { ip netns exec "$1" ibsa --json ports 2>/dev/null | jq -r 'map(.device) | sort | join(" ")'; }

namespaces() {
	rdma system set netns exclusive
	ip netns add tenant
	assert prints '' visible tenant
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
wait_for_clients sim1
check "an unprivileged user can read" can_read
check "but cannot flush, join or query" cannot_act
check "a datagram of requests is answered in order, before send() returns" batch
check "one call leaves a bounded number of requests" flood
check "closing a socket ends its dump" abandoned_dump
check "no other socket gets the reply for one that was closed" closed_socket
check "a dump that waits for the SA does not hold its socket" shared_socket
check "a stopped command holds nothing, and asks again when it goes on" stopped
check "a slow SA blocks no other caller and no other family, and a signal ends the wait" slow_sa
check "a network namespace sees only its own adapters" namespaces
check "malformed requests are refused, with the reason" garble sim1
check "a request that waits holds the module but not its adapter, and monitor hears the module go" unloading
