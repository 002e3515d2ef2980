#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# How long the stock SRP, NVMe and NFS take to get over a fault, with ibsa and without, and how many
# path requests they send. `make recovery` runs it.

. /lab/lib.sh
. /src/tools/testing/ulps/storage.sh

# Each causes its fault with I/O under way, and returns when an SM runs again.
failover() {
	opensm_standby sim2
	wire clear
	opensm_kill
	wait_for_sm sim2
	start_round_trips
}

lid_move() { wire clear && move_the_target; }

# An attempt that is under way when the SM wakes loses its REQ on the old route, and one that starts
# just after does not. So the rounds wake it at points spread over NVMe's 4.4 seconds between attempts.
link_cut() { cut_the_route "$((4400 * round / ROUNDS))e-3"; }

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
	[[ $1 != link_cut ]] || refute compgen -G '*.done'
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
