#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: LMC=0
#
# What happens to one destination, or to the queue, leaves the other paths and watches alone.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

# The fabric's LIDs run from 1 to PORTS.
PORTS=22 UNUSED=4000
peer=dgid=$(gid sim2)
hits() { cached "$peer" && expect ret=0; }
forget_unused() { ibsa -C sim1 cache flush $UNUSED >/dev/null; }

# overtaken COMMAND...: its reply is on the way while another destination is invalidated.
overtaken() {
	afresh
	wire hold --to sim1 --attr path
	ibsa -C sim1 -t 60000 "$@" &
	wait_for sent --to sim1 --attr path
	forget_unused
	wire release
	wait $!
	wire clear
	cached "$peer" grh=1 && expect ret=0
	assert_eq "$(requests)" 0
}

constant_invalidation() {
	afresh
	wire delay 300 --to sim1
	while forget_unused; do read -rt 0.05 <>/run/lab/silence || true; done &
	trap 'kill $!' EXIT
	wait_for -t 30 hits
	assert_eq "$(ibsa -C sim1 -t 30000 --json cache prefetch | jq .count)" $PORTS
}

holds_at_most() { (($(port_says cached) <= $1)); }

shrinks() {
	afresh
	ibsa -C sim1 cache prefetch
	trap 'tune cache_size 65536' EXIT
	tune cache_size 5
	wait_for -t 40 holds_at_most 5
	resolve "$peer" && hits
	tune cache_size 0
	cached "$peer" && expect 'ret=-E[A-Z]+'
	wire clear
	query "$peer" && expect ok=1
	assert_eq "$(transactions --from sim1 --attr path)" 1
	wait_for -t 40 holds_at_most 0
}

full_queue() {
	afresh
	trap 'tune queue_limit 65536; tune twin_max_age_ms 1000; probe cancel sim1 1' EXIT
	tune twin_max_age_ms 600000
	resolve "$peer" && expect ret=0
	wire hold --to sim1 --attr path
	tune queue_limit 10
	probe query sim1 1 dlid=1000 spread=1 n=20 timeout=600000 && expect refusal=-ENOBUFS
	resolve "$peer" && expect ret=0
	probe resolve sim1 1 like=async "$peer" && expect ret=0
	probe parity sim1 1 "$peer" timeout=100 && expect ibsa=1
}

# The callback of a new handle comes behind whatever the worker had to tell the others.
passes_the_worker() { ibsa -C sim1 -t 60000 mcast join ff12::1 --qkey 1 >/dev/null; }

many_watches() {
	afresh
	probe watch sim1 1 n=70000 hosts=$PORTS && expect ret=0
	await heard 'calls=([7-9][0-9]{4}|[0-9]{6})'
	expect calls=70000 good=70000
	forget_unused
	wire notice sim1 65 fe80::dead
	passes_the_worker
	probe heard sim1 1 && expect calls=70000 good=70000
	probe release sim1 1
}

# Each watch needs a request of its own, and together they outlast any one timeout.
new_watches() {
	afresh
	claim_qos sim1
	wire delay 150 --to sim1 --attr path
	probe watch sim1 1 n=10000 hosts=$PORTS services=500 grh=1 && expect ret=0
	wait_for -t 600 shows heard 'calls=[0-9]{5}'
	probe heard sim1 1 && expect good=10000 failures=0
	probe release sim1 1
}

settled
check "a path is cached though an unused LID was invalidated meanwhile" overtaken path "$(gid sim2)"
check "and so is a prefetch" overtaken cache prefetch
check "a slow SA's answers are cached while an unused LID is invalidated without pause" constant_invalidation
check "a smaller cache_size evicts, and 0 stops hits at once" shrinks
check "a full queue fails no call whose path is cached" full_queue
check "70,000 watches hear nothing of another port" many_watches
check "10,000 new watches on a slow SA get no error" new_watches
