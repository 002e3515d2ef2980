#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: LMC=0
#
# What `ibsa why` sends on a healthy fabric. `make soak` holds 2,048 hosts to the same bounds.

. /lab/lib.sh

TRACING=/sys/kernel/tracing
last=host$(($(grep -c ^Ca "$TOPOLOGY") - 1))

# costs REQUESTS SMPS_PER_CABLE HOST [PREFIX...]: the bounds may name `cables`, of the way there and back.
costs() {
	local lid cables requests smps bytes
	lid=$(ibsa -C sim1 -t 60000 --json lookup "$3" | jq .base_lid)
	cables=$((2 * $(wire route sim1 "$lid" | wc -l)))
	wire clear
	: >$TRACING/trace
	assert_eq "$("${@:4}" ibsa -C sim1 -t 60000 --json why "$3" | jq -r .cause)" none
	requests=$(wire log --from sim1 | jq -s 'map(.tid) | unique | length')
	bytes=$(wire log --to sim1 | jq -s 'map(.length) | add')
	smps=$(grep -c '^ *ibsa-.*ib_umad_write.* class 0x81 ' $TRACING/trace || true)
	echo "$3 of 0 to ${last#host}: $cables cables, $requests requests, $bytes bytes of replies, $smps SMPs"
	assert test "$requests" -ge 1 -a "$requests" -le $(($1))
	# With umad it also sends 24 pings, and reads both ends of each cable twice.
	assert test "$(wire count --kind mad --from sim1 --attr 0x12 --method get)" -le $((4 * cables))
	assert_eq "$(wire count --kind probe --from sim1)" $(($2 ? 24 : 0)) pings
	assert test "$smps" -ge $(($2 ? cables : 0)) -a "$smps" -le $(($2 * cables))
}

without_smps() { unshare -m sh -c 'busybox mount -t tmpfs none /dev/infiniband && exec "$@"' - "$@"; }

# A locked-down SA ignores every question about the topology.
needs_only_paths() {
	local attribute
	for attribute in node port-info link 0x15; do wire drop --from sim1 --attr $attribute; done
	wire clear
	assert_eq "$(ibsa -C sim1 -t 60000 --json why "$(gid sim2)" | jq -r .cause)" none
	assert_eq "$(wire log --from sim1 | jq -s 'map(select(.fate == "drop")) | length')" 0
	wire heal
}

leaves_the_cache_alone() { assert_eq "$(ibsa -C sim1 --json cache | jq length)" 0; }

wait_for_clients sim1
own=$(wire get sim1 node)
neighbour=host$((${own#host} + 1))
echo 1 >$TRACING/events/ib_umad/ib_umad_write/enable
trap 'echo 0 >$TRACING/events/ib_umad/ib_umad_write/enable' EXIT
check "a host on the same switch costs 3 requests, and at most 7 SMPs a cable" costs 3 7 "$neighbour"
check "and so does the farthest" costs 3 7 "$last"
check "without SMPs, a cable costs at most 6 requests more" costs '3 + 6 * cables' 0 "$last" without_smps
check "a locked-down SA is asked only for paths" needs_only_paths
check "the cache stays as it was" leaves_the_cache_alone
