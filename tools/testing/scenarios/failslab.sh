#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: KERNEL=debug CPUS=1 TOPOLOGY=tools/testing/lab/one-switch.topology
#
# Allocations that have ibsa on their stack fail at random, while every call is in use.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh
. /src/tools/testing/ulps/soak/lib.sh

FAILSLAB=/sys/kernel/debug/failslab
BUDGET=1000000

# on_stack require|reject MODULE
on_stack() {
	local code
	mapfile -t code < <(grep -E " [tT] .*\[$2\]\$" /proc/kallsyms | cut -d ' ' -f 1 | sort)
	echo "0x${code[0]}" >"$FAILSLAB/$1-start"
	echo "0x${code[-1]}" >"$FAILSLAB/$1-end"
}

# starve PERCENT
starve() {
	echo N >$FAILSLAB/ignore-gfp-wait
	echo 0 >$FAILSLAB/verbose
	echo $BUDGET >$FAILSLAB/times
	echo "$1" >$FAILSLAB/probability
}

relent() {
	echo 0 >$FAILSLAB/probability
	echo "$((BUDGET - $(<$FAILSLAB/times))) allocations failed"
}

has_failed() { (($(<$FAILSLAB/times) <= BUDGET - $1)); }

stock() { query kernel=1 like=cm timeout=60000 "dgid=$(gid "$1")" n=5; }

# The kernel posts its MAD within ibsa's decline, and the lab's adapter needs memory for that.
service_declines() {
	on_stack reject simhca
	trap 'echo 0 | tee $FAILSLAB/{probability,reject-start,reject-end} >/dev/null' EXIT
	stock sim2
	starve 100
	stock sim2
	expect ok=5 served=5
	stock sim0
	expect ok=5 served=0
	relent
	assert_eq "$(counter local_declined)" 5 declines
	stock sim0
	expect ok=5 served=5
}

# Beside -ENOMEM, only what the same calls give with memory to spare: misses, cancellations,
# short timeouts, no services, invalidations during a prefetch, port events and lost notices.
calls_fail_cleanly() {
	starve "$1"
	wait_for -t 300 has_failed 100
	wire event sim1 reregister
	wire notice sim2 65 "$(gid sim1)"
	wait_for -t 300 has_failed 200
	relent
	assert grep -q ENOMEM $OUTCOMES
	refute grep -vE ' (ok|-E(NOMEM|INPROGRESS|INTR|TIMEDOUT|NODATA|STALE|NETRESET|OVERFLOW)) ' $OUTCOMES
}

# An adapter that ibsa could not take on is one without an SA, until it is added again.
adapters_come_and_go() {
	local percent
	for percent in 100 20 5; do
		wire remove sim2
		starve $percent
		wire add sim2
		wait_for has_failed 1
		relent
	done
	wire remove sim2
	wire add sim2
}

trap 'echo 0 >$FAILSLAB/probability' EXIT
on_stack require ibsa
tune twin_max_age_ms 600000
settled
check "with no memory, the local service answers from its cache and declines the rest" service_declines
tune twin_max_age_ms 1000
modprobe ibsa_soak
check "with a fifth of allocations failing, calls work or give -ENOMEM" calls_fail_cleanly 20
check "with all of them failing, likewise" calls_fail_cleanly 100
check "everything recovers by itself" recovers
check "an adapter can arrive while allocations fail" adapters_come_and_go
check "and works once it arrives with memory to spare" recovers
check "no callback is lost" rmmod ibsa_soak ibsa_probe ibsa
