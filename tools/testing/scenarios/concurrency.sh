#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: KERNEL=debug CPUS=2 TOPOLOGY=tools/testing/lab/one-switch.topology
#
# Threads, timers and callbacks that release their own handles, on two CPUs under KASAN and lockdep.

. /lab/lib.sh
. /src/tools/testing/ulps/soak/lib.sh

is_watched() {
	assert_eq "$(</sys/devices/system/cpu/online)" 0-1
	assert grep -qE '^ debug_locks: +1$' /proc/lockdep_stats
	assert grep -qm1 ' kasan_report$' /proc/kallsyms
}

all_kinds_of_caller() {
	send_events 1
	wait_for -t 300 at_least 10000 calls_made
	send_events 2
	wait_for -t 300 at_least 1000 cat $SOAK/in_softirq
	wait_for -t 300 releases_itself
	echo "$(calls_made) calls, $(<$SOAK/in_softirq) from timers, $(<$SOAK/self_released) handles released by their callbacks"
}

releases_itself() {
	wire notice "sim$((RANDOM % 3))" $((64 + RANDOM % 4)) fe80::1
	at_least 5 cat $SOAK/self_released
}

adapter_goes() {
	wire remove sim2
	wire add sim2
	recovers
}

start_calls
check "the kernel has two CPUs, KASAN and lockdep" is_watched
check "threads and timers call, and callbacks release their handles, across port events" all_kinds_of_caller
check "an adapter goes under them, and every call works afterwards" adapter_goes
check "no callback is lost" rmmod ibsa_soak ibsa
