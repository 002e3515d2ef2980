#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: KERNEL=debug CPUS=1 PROGRAMS=tools/testing/verbs TOPOLOGY=tools/testing/lab/one-switch.topology
# kernels: any
#
# The virtual adapter's user-space verbs under KASAN, through Debian's libibverbs.

. /lab/lib.sh

pinned_pages() { awk '/^nr_foll_pin_acquired/ { n += $2 } /^nr_foll_pin_released/ { n -= $2 } END { print n }' /proc/vmstat; }

holdings() { rdma resource show "$@" && pinned_pages; }

start_traffic() {
	verbs_test traffic &>traffic.log &
	traffic=$!
	wait_for grep -q running traffic.log
	wait_for refute prints "$idle" holdings
}

killed() {
	start_traffic
	kill -KILL "$traffic"
	wait_for prints "$idle" holdings
}

# The process is stopped, so it cannot have let go of anything itself.
removed() {
	start_traffic
	kill -STOP "$traffic"
	wire remove sim1
	wire remove sim2
	wait_for prints 0 pinned_pages
	kill -CONT "$traffic"
	wait "$traffic" || assert_eq $? 1 "the status of a process whose verb has failed"
}

modprobe ib_uverbs
idle=$(holdings)
verbs_test rules >verdicts
while read -r verdict rule; do record_result "$verdict" "$rule"; done <verdicts
check "those processes freed nothing, and nothing of theirs is left" wait_for prints "$idle" holdings
check "nor of one that is killed while it moves data" killed
check "adapters go under a process, which loses its pinned pages and gets an error" removed
