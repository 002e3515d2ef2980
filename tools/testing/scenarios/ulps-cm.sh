#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: ULPS=ibsa MODULES=tools/testing/cm_route
#
# Rebuilt on ibsa, the kernel's rdma_cm resolves a route to an IPoIB address, and its SRP connects.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

ROUTE=/sys/module/cm_route/parameters/route

start() { nsenter --net=/run/netns/sim1 sh -c "echo 10.0.0.2 >$ROUTE"; }

# Counts the requests with a ServiceID, which IPoIB's lack.
cm_requests() { wire log --from sim1 --attr path | jq -s 'map(select(.mask | test("[37bf]$"))) | length'; }

resolves() {
	wire clear
	start
	wait_for prints "dlid $(lid sim2)" cat $ROUTE
	assert_eq "$(cm_requests)" "$1" requests
}

asked() { (($(cm_requests))); }

cancelled() {
	local before
	before=$(counter cancelled)
	afresh
	wire drop --from sim1 --attr path
	start
	wait_for asked
	echo destroy >$ROUTE
	wait_for prints $((before + 1)) counter cancelled
}

# The local service is off, so only a direct call counts as a query.
srp_connects() {
	local before
	afresh
	before=$(counter queries)
	round_trip srp "$(srp_up sim1 sim2)"
	assert test "$(counter queries)" -gt "$before"
	lacks ib_sa_path_rec_get nm -u "$(modinfo -n ib_srp)"
}

ipoib_up sim1 10.0.0.1
ipoib_up sim2 10.0.0.2
wait_for ip netns exec sim1 ping -q -c 1 -W 2 10.0.0.2
modprobe cm_route
tune twin_max_age_ms 600000
settled
afresh
check "a cold route costs one request" resolves 1
check "a cached route costs none" resolves 0
check "destroying the ID cancels its query" cancelled
check "SRP gets its path from ibsa, writes and reads back" srp_connects
