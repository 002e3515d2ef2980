#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: MODULES=tools/testing/cm_route
#
# Debian's own IPoIB and rdma_cm, while ibsa comes and goes and the fabric changes.

. /lab/lib.sh
. /src/tools/testing/ulps/stock/lib.sh

ROUTE=/sys/module/cm_route/parameters/route

served() { ibsa -C sim1 --json stats | jq '.[0].counters.local_served'; }

server_is() { assert_eq "$(ibsa -C sim1 --json ports | jq -r '.[0].local_service + " " + .[0].contact')" "$1 answering"; }

pings() { ip netns exec sim1 ping -q -c 1 -W 2 10.0.0.2 >/dev/null; }

# pings_served SINCE: over a path that ibsa gave after so many others.
pings_served() { pings && assert test "$(served)" -gt "$1"; }

last_dlid() { wire log --kind ud --from sim1 | jq -s 'map(select(.dlid < 49152)) | last.dlid'; }

start_route() { nsenter --net=/run/netns/sim1 sh -c "echo $1 >$ROUTE"; }

routes() {
	start_route 10.0.0.2
	wait_for prints "dlid $(lid sim2)" cat $ROUTE
}

# Counts the requests with a ServiceID, which IPoIB's lack.
cm_requests() { wire log --from sim1 --attr path | jq -s 'map(select(.mask | test("[37bf]$")) | .tid) | unique | length'; }

is_stock() {
	assert prints '' ls /sys/module/ibsa/holders
	wait_for pings_served 0
}

routes_twice() {
	echo 600000 >/sys/module/ibsa/parameters/twin_max_age_ms
	ibsa -C sim1 cache flush
	wire clear
	routes
	routes
	assert_eq "$(cm_requests)" 1 requests
}

follows_the_standby() {
	local before
	opensm_standby sim2
	before=$(served)
	opensm_kill
	wait_for_sm sim2
	wait_for pings_served "$before"
	opensm_kill sim2
	opensm_start
}

# follows_a_moved_peer LID: rdma_cm has the old path in the cache.
follows_a_moved_peer() {
	local before
	wait_for pings
	routes
	before=$(served)
	move_lid sim2 "$1"
	wait_for pings_served "$before"
	assert_eq "$(last_dlid)" "$1" DLID
	routes
}

waits_longer() { (($(kernel_wait "$1") > 2000)); }

unloads_under_a_query() {
	local wait
	wait=$(find_kernel_wait)
	assert_eq "$(kernel_wait "$wait")" 2000 "the kernel's wait before"
	ibsa -C sim1 cache flush
	wire hold --from sim1 --attr path
	start_route 10.0.0.2
	wait_for -t 30 waits_longer "$wait"
	rmmod ibsa
	assert_eq "$(kernel_wait "$wait")" 2000 "the kernel's wait afterwards"
	wire release
	wait_for -t 30 prints "dlid $(lid sim2)" cat $ROUTE
}

# The delay sees to it that some queries wait for the SA whenever ibsa goes.
unloads_under_load() {
	local _
	wire delay 100 --attr path --method get
	modprobe stock_load
	for _ in 1 2 3; do
		modprobe ibsa
		stock_goes_on served 300
		rmmod ibsa
		stock_goes_on asked 100
	done
	assert_eq "$(stock_count failed)" 0 "failed queries"
	rmmod stock_load
	wire heal
}

fails_at_once() { assert_fails 'echo' start_route 10.9.0.1; }

makes_way_for_a_gateway() {
	ip -n sim1 route add 10.9.0.0/24 via 10.0.0.2
	start_route 10.9.0.1
	wait_for server_is paused
	fails_at_once
	echo Y >/sys/module/ibsa/parameters/local_service
	server_is ibsa
}

wait_for server_is ibsa
ipoib_up sim1 10.0.0.1
ipoib_up sim2 10.0.0.2
modprobe cm_route
check "the stock IPoIB pings over a path from ibsa" is_stock
check "the stock rdma_cm resolves a route twice with one request" routes_twice
check "IPoIB pings after a standby SM takes over" follows_the_standby
check "both follow a peer that gets another LID" follows_a_moved_peer 400
check "rmmod hands a waiting query to the kernel, and leaves the kernel's wait as it was" unloads_under_a_query
check "rmmod under load loses no query" unloads_under_load
modprobe ibsa
wait_for server_is ibsa
check "loaded after IPoIB, it pings after a standby SM takes over" follows_the_standby
check "and both follow a peer that gets another LID" follows_a_moved_peer 600
check "an address behind a gateway fails at once again, after the first" makes_way_for_a_gateway
