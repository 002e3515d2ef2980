# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Whether the worker's work grows with what a port holds.

# Nobody has this GID, and no watch is on this LID.
STRANGER=fe80::dead UNWATCHED=2100

# hold DEVICE PATHS WATCHES: gives the port that many paths, and watches on some of them.
hold() {
	local service=0 hosts=$(($3 < 2048 ? $3 : 2048))
	probe release "$1" 1 >/dev/null
	flush "$1"
	while (($2 > 2048 && $(cached_paths "$1") < $2)); do
		for _ in 1 2 3 4; do cost time_prefetch "$1" 1 "service=$((++service))" >/dev/null; done
	done
	probe watch "$1" 1 "n=$3" "hosts=$hosts" "services=$((($3 + hosts - 1) / hosts))" >/dev/null
	await heard "good=$3" >/dev/null
	wire clear
}

# A port acts on 128 notices a second.
notice_cost() {
	sleep 1.1
	probe gather_notices "$1" 1 trap=65 n=100 >/dev/null
	wire notice "$1" 65 $STRANGER --repeat 100
	cost time_notices "$1" 100 dlid=1
}

invalidation_cost() { cost time_invalidate "$1" 50 dlid=$UNWATCHED; }

# One probe holds one set of watches, so the two sizes take turns by the batch.
upkeep() {
	local turn size work
	local -A paths=([ibsa]=65536 [baseline]=100) watches=([ibsa]=10000 [baseline]=100)
	echo "     one invalidation and one notice, holding much / little"
	tune cache_size 131072
	claim_qos sim1
	for turn in ibsa baseline baseline ibsa; do
		hold sim1 "${paths[$turn]}" "${watches[$turn]}"
		size="$(cached_paths sim1) paths and ${watches[$turn]} watches"
		[[ -e /tmp/notice.$turn ]] || fact "In the rows for upkeep, the $turn column has $size."
		for work in invalidation notice; do
			${work}_cost sim1 >/dev/null
			for _ in 1 2 3 4 5; do ${work}_cost sim1; done >>/tmp/$work.$turn
		done
	done
	for work in invalidation notice; do
		paste /tmp/$work.{ibsa,baseline} |
			jq -Rc --arg work "one $work, holding much / little" 'split("\t") | map(tonumber) | {$work, ibsa: .[0], baseline: .[1]}'
	done >>"$SAMPLES"
	probe release sim1 1 >/dev/null
}

# The metronome gets no replies, so any reply is to other work.
is_idle() {
	local before
	before=$(counter replies)
	sleep 2
	(($(counter replies) == before))
}

# late_during WHAT COMMAND...: from the command until the port has dealt with what came of it.
late_during() {
	probe metronome sim1 1 dgid=$STRANGER grh=1 timeout=20 >/dev/null
	"${@:2}" >/dev/null
	wait_for -t 600 is_idle
	probe lateness sim1 1 >/dev/null
	expect 'timeouts=[1-9][0-9]*'
	fact "$(printf '    %5d ms  %s' $(($(field ns) / 1000000)) "$1")"
	wire clear
}

lateness() {
	echo "     how late a timeout comes"
	tune cache_size 300000
	claim_qos sim1
	wire drop --from sim1 --attr path --gid $STRANGER
	hold sim1 265000 70000
	fact "With $(cached_paths sim1) paths and 70000 watches, a timeout is late by at most:"
	late_during "with nothing else to do" sleep 5
	late_during "during 100 notices" wire notice sim1 65 fe80::beef --repeat 100
	late_during "during a prefetch" cost time_prefetch sim1 1 service=1
	late_during "during a port event" wire event sim1 reregister
	hold sim1 265000 70000
	late_during "during a flush" ibsa -C sim1 -t 60000 cache flush
	hold sim1 265000 70000
	late_during "while cache_size shrinks to 1000" shrink
	probe release sim1 1 >/dev/null
	tune cache_size 65536
}

is_small() { (($(cached_paths sim1) <= 1000)); }

shrink() {
	tune cache_size 1000
	wait_for is_small
}
