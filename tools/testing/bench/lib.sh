# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Takes interleaved samples through ibsa_probe. The caller sets SAMPLES, ROUNDS and CALLS.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

# cost COMMAND DEVICE CALLS KEY=VALUE...: prints the nanoseconds of one call.
cost() {
	probe "$1" "$2" 1 "n=$3" timeout=120000 "${@:4}" >/dev/null
	local tenths=$((10 * $(field ns) / $3))
	echo "$((tenths / 10)).$((tenths % 10))"
}

# compare WORK IBSA_COMMAND BASELINE_COMMAND: the two take turns at going first, after a trial each.
compare() {
	local round ours theirs
	echo "     $1"
	for ((round = 0; round <= ROUNDS; round++)); do
		((round % 2)) || ours=$($2)
		theirs=$($3)
		((round % 2 == 0)) || ours=$($2)
		((round == 0)) || echo "{\"work\": \"$1\", \"ibsa\": $ours, \"baseline\": $theirs}" >>"$SAMPLES"
	done
}

# twins WORK COMMAND...: against the kernel's function of the same signature.
twins() { compare "$1" "${*:2}" "${*:2} kernel=1"; }

address_handles() {
	local last
	wire fill-gids sim2
	wait_for has_last_slot
	last=$(gid sim2 127)
	twins "AH, no GRH" cost time_ah sim1 "$CALLS"
	twins "AH with GRH, SGID in slot 0" cost time_ah sim1 "$CALLS" grh=1
	twins "AH with GRH, SGID last of 128" cost time_ah sim2 $((CALLS / 10)) grh=1 "sgid=$last"
}

has_last_slot() { [[ $(gid sim2 127) != *0000:0000:0000:0000 ]]; }

hits() {
	cost time_hits sim1 16 hosts=16 like=wait >/dev/null
	compare "resolve_ah hit / C's AH step" "cost time_hits sim1 $CALLS hosts=16" "cost time_ah sim1 $CALLS kernel=1"
}

# Undoes whatever a part has set or forged, so that it makes no difference which ran before.
reset() {
	local port
	wire heal
	# The kernel's client is the baseline, so ibsa must not answer for it.
	tune local_service N
	tune path_lifetime_ms 36000000
	tune twin_max_age_ms 1000
	tune cache_size 65536
	for port in sim1 sim2; do
		ibsa -C $port -t 60000 cache flush >/dev/null
		[[ $(port_says sa_qos $port) != true ]] || wire event $port sm-change
		wait_for prints false port_says sa_qos $port
	done
	settled
	wire clear
}

reset
