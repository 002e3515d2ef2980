#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: TOPOLOGY=tools/testing/lab/one-switch.topology
#
# OpenSM dies and its host stays up, so that the host's ib_mad answers in its place.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

peer=dgid=$(gid sim2)

falls_silent() {
	wait_for -t 40 is_silent
	assert_eq "$(wire log --to sim1 --attr path | jq -s last.status)" $((0xc)) "the host's status"
}

is_silent() { query "dlid=$(lid sim0)" timeout=1000 && prints silent port_says contact; }

is_stale() { resolve "$peer" timeout=1000 && expect ret=0 "dlid=$(lid sim2)" stale=1; }

serves_stale() {
	wire drop --kind probe
	wait_for -t 40 is_stale
	cached "$peer" && expect ret=0 stale=1
	wire heal
}

times_out() {
	query "dgid=$(gid sim0)" timeout=1000 && expect error=-ETIMEDOUT
	assert_fails 'did not answer.*sminfo' ibsa -C sim1 -t 1000 lookup "$(lid sim0)"
}

waits_for_the_next() {
	wire clear
	probe query sim1 1 "dlid=$(lid sim0)" timeout=600000
	wait_for sent --to sim1 --attr path
	opensm_start -C sim2
	await results pending=0
	expect ok=1
	wait_for prints answering port_says contact
}

peer_was_never_gone() {
	await heard ret=0 stale=0
	expect failures=0
}

tune path_lifetime_ms 3000
probe watch sim1 1 "$peer"
await heard ret=0
opensm_kill
check "the SA counts as silent" falls_silent
check "a path that its peer does not confirm serves as stale" serves_stale
check "a query times out, as it would with no answer" times_out
check "a query waits for the SM that takes over" waits_for_the_next
check "a watch never reports the healthy peer as gone" peer_was_never_gone
