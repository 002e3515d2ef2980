#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: IBSA_ARGS=notices=Y
#
# The path cache while the fabric changes.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

peer=dgid=$(gid sim2)
hits() { cached "$peer" && expect ret=0 "$@"; }
misses() { cached "$peer" && expect ret=-EINPROGRESS; }

three_forms() {
	local first
	afresh
	misses
	wait_for hits "dlid=$(lid sim2)" grh=0 stale=0
	hits
	first=$outcome
	wire clear
	resolve "$peer" && assert_eq "$outcome" "$first"
	probe resolve sim1 1 like=async "$peer" && assert_eq "$outcome" "$first"
	cached "$peer" grh=1 && expect grh=1 sgid_index=0
	assert_eq "$(requests)" 0
}

no_path() {
	afresh
	tune negative_lifetime_ms 600000
	resolve dgid=fe80::dead && expect 'ret=-E(NXIO|ADDRNOTAVAIL)'
	cached dgid=fe80::dead && expect 'ret=-E(NXIO|ADDRNOTAVAIL)'
	tune negative_lifetime_ms 2000
	assert_eq "$(requests)" 1
}

# as_the_sa_says KEY=VALUE...: the twin's record equals the kernel client's, byte for byte.
as_the_sa_says() {
	local ours
	query "$@" && expect ok=1
	ours=$(field record)
	from_the_sa query "$@" kernel=1
	assert_eq "$ours" "$(field record)"
}

prefetch_serves_connections() {
	local before like
	afresh
	tune twin_max_age_ms 600000
	assert_eq "$(ibsa -C sim1 --json cache prefetch | jq .count)" 22 "16 hosts and 6 switches"
	assert_eq "$(requests)" 1
	before=$(counter requests)
	hits
	for like in srp cm; do as_the_sa_says "$peer" like=$like service=7; done
	assert_eq "$(counter requests)" "$before"
	counts peer_confirmed 1 as_the_sa_says "$peer" like=ipoib
	tune twin_max_age_ms 1000
	assert_eq "$(counter requests)" "$before" "requests with IPoIB's"
}

twin_age() {
	afresh
	tune twin_max_age_ms 0
	query "$peer" && query "$peer"
	assert_eq "$(requests)" 2
	tune twin_max_age_ms 600000
	query "$peer"
	assert_eq "$(requests)" 2
	wire event sim1 pkey-change
	counts peer_confirmed 1 query "$peer"
	tune twin_max_age_ms 1000
}

invalidates_one() {
	afresh
	ibsa -C sim1 cache prefetch
	assert_eq "$(ibsa -C sim1 --json cache flush "$(lid sim2)" | jq .count)" 1
	cached "dgid=$(gid sim0)" && expect ret=0
	misses
}

size_limit() {
	afresh
	tune cache_size 5
	query dlid=1 spread=1 n=60
	assert_eq "$(ibsa -C sim1 --json cache | jq length)" 5
	tune cache_size 65536
}

in_flight_across_invalidation() {
	afresh
	wire hold --to sim1 --attr path
	probe query sim1 1 "$peer"
	wait_for sent --to sim1 --attr path
	ibsa -C sim1 cache flush
	wire release
	await results ok=1
	assert_eq "$(ibsa -C sim1 --json cache)" '[]'
}

# The wire makes the SA say 245 first, which it stops saying with no event at all.
moved() {
	afresh
	wire mangle --patch 96=00f5 --to sim1 --attr path
	resolve "$peer" grh=1 && expect dlid=245
	wire heal
	"$@"
	wait_for -t 30 hits "dlid=$(lid sim2)" stale=0
	tune path_lifetime_ms 300000
}

expires() {
	tune path_lifetime_ms 3000
	moved true
}

unlinked_host() {
	afresh
	subscribed
	probe watch sim1 1 "$peer"
	await heard calls=1 ret=0
	wire unlink sim2
	opensm_signal HUP
	await heard 'ret=-E(NXIO|ADDRNOTAVAIL)'
	cached "$peer" && expect 'ret=-E(NXIO|ADDRNOTAVAIL|INPROGRESS)'
	assert sent --to sim1 --method report
	wire relink sim2
	opensm_signal HUP
	await heard ret=0
	wait_for_sm sim0
}

watch_follows_a_move() {
	move_lid sim2 400
	await heard ret=0 dlid=400 stale=0
	probe release sim1 1
}

failover() {
	opensm_standby sim2
	resolve "$peer"
	opensm_kill
	wire drop --from sim1 --attr path
	wire drop --kind probe
	wait_for_sm sim2
	wait_for hits stale=1
	query "$peer" timeout=500 && expect error=-ETIMEDOUT
	resolve "$peer" timeout=500 && expect ret=0 stale=1
	tune stale_lifetime_ms 0
	tune path_lifetime_ms 1
	misses
	tune stale_lifetime_ms 120000
	tune path_lifetime_ms 300000
	wire heal
	wait_for hits stale=0
	assert_eq "$(wire log --from sim1 --attr path | jq -s last.dlid)" "$(lid sim2)"
}

subscribed
check "a miss starts the query, and all three forms then hit" three_forms
check "'no path' is remembered" no_path
check "a prefetch gives SRP, rdma_cm and IPoIB what the SA would say" prefetch_serves_connections
check "a twin has its path confirmed past its maximum age, and after a port event" twin_age
check "invalidating one destination spares the others" invalidates_one
check "the cache keeps to its size" size_limit
check "an answer that was in flight across an invalidation is not cached" in_flight_across_invalidation
check "a moved port is found after a reregister" moved wire event sim1 reregister
check "a moved port is found after a repath notice" moved wire notice sim1 69
check "a moved port is found after an unpath notice" moved wire notice sim1 68
check "a moved port is found after expiry" expires
check "an unlinked host's path goes on the notice, and a watcher hears of it" unlinked_host
check "a watcher hears of a new LID" watch_follows_a_move
check "in a failover, the paths of silent peers serve as stale for a bounded time while twins ask afresh" failover
