#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The kernel's iSER from one adapter to another, over paths from ibsa's local service.

. /lab/lib.sh
. /src/tools/testing/ulps/storage.sh
. /src/tools/testing/verbs/lib.sh

KINDS=(iser)

log_in() { iser_up sim1 sim2 >disk; }

intact() {
	wire clear
	round_trip iser "${paths[iser]}"
	assert test "$(delivered rc sim1 sim2)" -ge $((1 << 20))
	assert test "$(delivered rc sim2 sim1)" -ge $((1 << 20))
}

after_a_move() {
	wire clear
	move_the_target
	await_round_trips
	assert test "$(connections)" -ge 1
}

check "iSER logs in over a path from ibsa" served_by_ibsa log_in
paths[iser]=$(<disk)
check "it writes to the other adapter and reads back intact" intact
check "it reconnects after the target's LID moves, with no data lost" served_by_ibsa after_a_move
check "it logs out, and its target goes" storage_down
