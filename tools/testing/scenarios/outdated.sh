#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: TOPOLOGY=tools/testing/lab/one-switch.topology
#
# Work of several steps, when the SM changes or a reply is lost between two of them.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

peer=$(gid sim2)
replies() { (($(transactions --to sim1) >= $1)); }

# Lets the port ask what it asks only once.
prime() {
	afresh
	resolve "dgid=$(gid sim0)" && expect ret=0
	wire clear
}

# The old SM says 245. The reply about who has that LID is held until there is a new SM.
path_of_the_old_sm() {
	prime
	# The event can take a second. The SA then counts as silent, and 245 would serve, marked stale.
	tune stale_lifetime_ms 0
	trap 'tune stale_lifetime_ms 120000' EXIT
	wire mangle -n 1 --patch 96=00f5 --to sim1 --attr path
	wire hold --to sim1
	ibsa -C sim1 -t 60000 --json ah "$peer" >handle &
	wait_for replies 2
	wire event sim1 sm-change
	wire release
	wait $!
	assert_eq "$(jq -c '[.dlid, .stale]' handle)" "[$(lid sim2),false]"
}

# The SM confirms the alias, and is gone before it has programmed the port.
alias_across_a_reregister() {
	prime
	wire answer -n 1 --from sim1 --attr guid-info --method set
	ibsa -C sim1 -t 20000 alias add 0x0002c9aa00000001 &
	wait_for sent --from sim1 --attr guid-info --method set
	wire event sim1 reregister
	wait $!
	wait_for -t 30 ibsa -C sim2 path 0x0002c9aa00000001
	ibsa -C sim1 alias delete 0x0002c9aa00000001
}

lost_owner() {
	prime
	tune path_lifetime_ms 3000
	wire delay 0 -n 1 --to sim1 --attr path
	wire drop --to sim1
	resolve "dgid=$peer" timeout=2500 && expect ret=0 grh=1
	wire heal
	probe watch sim1 1 "dgid=$peer"
	wait_for -t 40 shows heard ret=0 grh=0
}

settled
check "a path from before a new SM is not delivered as fresh" path_of_the_old_sm
check "a reregister while an alias is added does not lose it" alias_across_a_reregister
check "a GRH for want of one reply goes with a later renewal" lost_owner
