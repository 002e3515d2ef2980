#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# How long the stock SRP, NVMe and NFS take to get over a fault, with ibsa and without, and how many
# path requests they send. `make recovery` runs it.

. /lab/lib.sh
. /src/tools/testing/ulps/storage.sh

# Each causes its fault with I/O under way, and returns when the fabric is sound again.
failover() {
	opensm_standby sim2
	wire clear
	opensm_kill
	wait_for_sm sim2
	start_round_trips
}

lid_move() { wire clear && move_the_target; }

link_cut() {
	cut_the_route
	# The rounds end the fault at points spread over the 4.4 seconds between NVMe's attempts.
	sleep "$((4400 * round / ROUNDS))e-3"
	# OpenSM answers before it has rerouted, and a REQ that is lost then costs either client 6 seconds.
	wire hold --to sim1 --attr path
	refute compgen -G '*.done'
	route_around
	wait_for wire route sim1 "$(lid sim2)" >/dev/null
	wait_for wire route sim2 "$(lid sim1)" >/dev/null
	wire release
}

# put_back FAULT
put_back() {
	case $1 in
	failover) opensm_kill sim2 && opensm_start ;;
	link_cut) wire relink "$cut" && opensm_signal HUP && wait_for_sm sim0 ;;
	esac
	start_round_trips
	await_round_trips
}

# sample FAULT with|without
sample() {
	local kind start
	if [[ $2 == with ]]; then modprobe ibsa; else modprobe -r ibsa; fi
	$1
	start=$EPOCHREALTIME
	await_round_trips
	for kind in "${KINDS[@]}"; do
		echo "{\"fault\": \"$1\", \"ulp\": \"$kind\", \"ibsa\": \"$2\", \"start\": $start, \"end\": $(<"$kind.done"),
			\"requests\": $(requests_of "$kind")}"
	done | jq -c '.seconds = ((.end - .start) * 10 | round / 10) | del(.start, .end)' | tee -a samples
	put_back "$1"
}

all_storage_up
start_round_trips
await_round_trips
# The two take turns at going first.
order=(with without)
for ((round = 0; round < ROUNDS; round++)); do
	for fault in ${FAULTS//,/ }; do
		for ibsa in "${order[@]}"; do
			check "$fault $ibsa ibsa: each goes on by itself, with no data lost" sample "$fault" "$ibsa"
		done
	done
	order=("${order[1]}" "${order[0]}")
done
storage_down

echo "Median (least to most)"
jq -rs 'def spread: sort | "\(.[length / 2 | floor]) (\(first) to \(last))";
	group_by([.fault, .ulp, .ibsa])[]
	| "\(.[0] | "\(.fault), \(.ulp), \(.ibsa)") ibsa: \(map(.seconds) | spread) seconds, \(map(.requests) | spread) requests"' samples

# The ULPs' own timers move a single round by a second or so.
no_later() {
	assert_eq "$(jq -cs 'def median(side): map(select(.ibsa == side).seconds) | sort | .[length / 2 | floor];
		group_by([.fault, .ulp]) | map(select(median("with") > median("without") + 2)[0] | [.fault, .ulp])' samples)" '[]'
}

check "no median is more than 2 seconds later with ibsa" no_later
