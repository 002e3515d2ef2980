#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: LMC=0
#
# Every leaf but the adapters' loses power at once. With HOSTS=640, as in `make soak`, that is more
# than OpenSM survives if hosts have subscribed.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

ask() { ibsa -C sim1 -t 30000 --json "$@"; }
nodes() { ask fabric | jq '.nodes | length'; }

kept=$(for port in sim0 sim2; do ask trace "$(lid $port)"; done | jq -s '[.[].hops[].to.description]')
ask fabric >before
mapfile -t lost < <(jq -r --argjson kept "$kept" '[.nodes[].description | select(startswith("leaf"))] - $kept | .[]' before)
mapfile -t gone < <(jq -r '.links[] | [.from, .to] | select(any(.description | IN($ARGS.positional[])))[]
	| select(.description | startswith("host")).lid' before --args "${lost[@]}")

loses_them() {
	local leaf
	assert test "${#gone[@]}" -ge 4
	resolve "dlid=${gone[0]}" && expect ret=0
	wire clear
	opensm_signal STOP
	for leaf in "${lost[@]}"; do wire unlink "$leaf"; done
	opensm_signal CONT
	opensm_signal HUP
	wait_for -t 600 prints $(($(jq '.nodes | length' before) - ${#lost[@]} - ${#gone[@]})) nodes
	echo "${#lost[@]} leaves and ${#gone[@]} hosts went"
	assert_eq "$(wire count --method report)" 0 Reports
}

still_serves() {
	assert test -e "/proc/$(<"$(sm_folder sim0)/pid")"
	ibsa -C sim1 cache flush
	resolve "dgid=$(gid sim2)" && expect ret=0 stale=0
	resolve "dlid=${gone[0]}" && expect ret=-ENXIO
}

settled
check "a lost rack costs the SM no Report" loses_them
check "OpenSM lives, and tells the hosts that are left from those that went" still_serves
