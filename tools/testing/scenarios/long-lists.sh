#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: HOSTS=300 LMC=0
#
# The command's memory on long lists. `make soak` runs this on 2,048 hosts.

. /lab/lib.sh

hosts=$(grep -c ^Ca "$TOPOLOGY")

# is_lean LINES ARGUMENT...: the command prints at least so many lines, within 30 MiB.
is_lean() {
	local kib seconds
	busybox time -o usage -f '%M %e' ibsa -C sim1 -t 60000 "${@:2}" >list
	read -r kib seconds <usage
	echo "ibsa ${*:2}: $(wc -c <list) bytes in $seconds s, with $kib KiB"
	assert test "$(wc -l <list)" -ge "$1"
	assert test "$kib" -lt $((30 << 10))
}

full_cache() {
	# With QoS on, each service has its own paths.
	opensm_restart -Q
	wait_for prints true sh -c 'ibsa -C sim1 --json ports --ask | jq .[0].sa_qos'
	ibsa -C sim1 -t 60000 cache prefetch --tcp-port "$(seq -s , $((65536 / hosts + 1)))"
	is_lean 65536 cache
	is_lean 1 --json cache
	assert_eq "$(tr -cd '{' <list | wc -c)" 65536
}

other_lists() {
	local all="host[0-$((hosts - 1))]"
	is_lean "$hosts" fabric
	is_lean 1 --json fabric
	is_lean "$hosts" multipath "$all"
	is_lean "$hosts" --json path "$all"
	is_lean "$hosts" --json ping "$all"
}

check "a list for each host takes less than 30 MiB" other_lists
check "so does a full cache, of 65,536 paths" full_cache
