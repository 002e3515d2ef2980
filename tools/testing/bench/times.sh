#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# What `make bench` runs on a fabric of 2,048 hosts.

SAMPLES=/out/times.jsonl PROFILE=/out/profile.tsv ROUNDS=31 CALLS=100000
. /src/tools/testing/bench/lib.sh
. /src/tools/testing/bench/profile.sh
. /src/tools/testing/bench/service.sh
. /src/tools/testing/bench/upkeep.sh

fact() { echo "$*" >>/out/facts; }

# The probe looks up its destinations' GIDs before it starts the clock.
flush() { ibsa -C "$1" cache flush >/dev/null && ibsa -C "$1" -t 60000 lookup --prefetch >/dev/null; }

cached_paths() { port_says cached "$1"; }

kernel_kib() { sleep 3 && awk '/^(Slab|VmallocUsed):/ { sum += $2 } END { print sum }' /proc/meminfo; }

query_and_ah() { jq -n "$(cost time_queries sim1 160 hosts=16 every=1 kernel=1) + $(cost time_ah sim1 1000 kernel=1)"; }

queries() {
	cost time_hits sim1 16 hosts=16 like=wait >/dev/null
	compare "resolve_ah hit / C's query and AH step" "cost time_hits sim1 $CALLS hosts=16" query_and_ah
	tune twin_max_age_ms 36000000
	twins "path_rec_get hit, to its callback" cost time_queries sim1 320 hosts=16 every=1
}

misses() {
	tune twin_max_age_ms 0
	# The host's speed drifts, so short samples in turn agree better than long ones.
	ROUNDS=151 twins "a miss, one at a time" cost time_queries sim1 50 hosts=50 every=1
	twins "a miss, 2,000 at once" cost time_queries sim1 2000 hosts=2000 every=2000
}

prefetch() {
	wire clear
	probe time_prefetch sim1 1 timeout=120000 >/dev/null
	fact "A prefetch sends $(requests) request."
	compare "a path by prefetch / C's 2,048 queries" "cost time_prefetch sim1 2048" \
		"cost time_queries sim1 2048 hosts=2048 every=2048 kernel=1"
}

profiles() {
	tune twin_max_age_ms 0
	profile "a miss, one at a time: ibsa" 2 2000 time_queries hosts=2000 every=1
	profile "a miss, one at a time: C" 2 2000 time_queries hosts=2000 every=1 kernel=1
	profile "a miss, 2,000 at once: ibsa" 8 2000 time_queries hosts=2000 every=2000
	profile "a miss, 2,000 at once: C" 8 2000 time_queries hosts=2000 every=2000 kernel=1
	profile "a path by prefetch" 64 2048 time_prefetch
}

# What OpenSM spends when sim2 resolves GIDs that it has never seen, and on a NodeRecord for each.
new_gids() {
	local gids
	mapfile -t gids < <(ibsa -C sim1 --json lookup {1..2000} | jq -r .gid)
	sa_cost "a PathRecord alone" 2000 ibsa -C sim2 path "${gids[@]}"
	ibsa -C sim2 cache flush >/dev/null
	sa_cost "a new GID, resolved" 2000 ibsa -C sim2 ah "${gids[@]}"
	ibsa -C sim2 cache flush >/dev/null
	sa_cost "a NodeRecord alone" 500 ibsa -C sim2 lookup {1..500}
}

# sa_cost WORK CALLS COMMAND...
sa_cost() {
	local before
	wire clear
	before=$(opensm_time)
	"${@:3}" >/dev/null
	fact "OpenSM takes $((($(opensm_time) - before) / $2 / 1000)) µs for $1;" \
		"$2 of them asked for $(transactions --from sim2 --attr node) NodeRecords or tables of them."
}

opensm_time() { run_times | awk '$3 == "opensm" { sum += $2 } END { printf "%.0f", sum }'; }

# Each CPU makes as many calls as the one did.
two_cpus() {
	cost time_hits sim1 16 hosts=16 like=wait >/dev/null
	compare "a hit on two CPUs / on one" "cost time_hits sim1 $CALLS hosts=16 spread=1" "cost time_hits sim1 $CALLS hosts=16"
}

# sim1 gets a large cache and sim2 a small one.
scaling() {
	local service large before
	claim_qos sim1
	claim_qos sim2
	flush sim1
	flush sim2
	cost time_hits sim2 500 hosts=500 services=1 like=wait >/dev/null
	for service in {1..24}; do cost time_prefetch sim1 1 "service=$service" >/dev/null; done
	large=$(cached_paths sim1)
	fact "The large cache has $large paths and the small one $(cached_paths sim2)."
	compare "a hit among 500, large cache / small" "cost time_hits sim1 $CALLS hosts=500 services=1" \
		"cost time_hits sim2 $CALLS hosts=500 services=1"
	compare "a hit among 49,152, large cache / small" "cost time_hits sim1 $CALLS hosts=2048 services=24" \
		"cost time_hits sim2 $CALLS hosts=500 services=1"
	ibsa -C sim1 cache flush >/dev/null
	before=$(kernel_kib)
	for service in {1..24}; do cost time_prefetch sim1 1 "service=$service" >/dev/null; done
	fact "A path takes $((($(kernel_kib) - before) * 1024 / $(cached_paths sim1))) bytes."
}

for part in ${PARTS//,/ }; do
	flush sim1
	${part//-/_}
	reset
done
