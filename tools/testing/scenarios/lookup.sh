#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# topologies: any
#
# lookup and fabric against ibnetdiscover.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

diag ibnetdiscover sim1 --cache theirs.cache >theirs.text

# Each LID, with its port's GUID, base LID, LMC and description.
awk 'function hex(guid) { return sprintf("0x%016s", guid) }
	function port(guid, lid, lmc,    i) {
		guid = hex(guid)
		gsub(" ", "0", guid)
		for (i = 0; i < 2 ^ lmc; i++) print lid + i, guid, lid, lmc, name
	}
	/^switchguid=/ { split($0, part, /[()]/); guid = part[2] }
	/^(Switch|Ca)/ { split($0, part, "\""); name = part[4] }
	/^Switch/ { port(guid, $(NF - 2), $NF) }
	/^\[[0-9]+\]\(/ { split($0, part, /[()]/); split($0, half, "# "); split(half[2], word, " "); port(part[2], word[2], word[4]) }
' theirs.text | sort -n >expected
mapfile -t lids < <(cut -d' ' -f1 expected)

agrees() {
	assert test "${#lids[@]}" -gt 3
	ibsa -C sim1 --json lookup "$@" "${lids[@]}" | jq -r '"\(.port_guid) \(.base_lid) \(.lmc) \(.description)"' >got
	diff got <(cut -d' ' -f2- expected)
	echo "${#lids[@]} LIDs"
}

in_bulk() {
	afresh
	agrees --prefetch
	assert_eq "$(wire log --from sim1 --method get-table | jq -s 'map(.tid) | unique | length')" 2
	assert_eq "$(wire count --from sim1 --method get)" 0
}

from_c() {
	afresh
	probe lookup sim1 1 "dlid=$(($(lid sim2) + (1 << LMC) - 1))" timeout=0 && expect ret=-EINPROGRESS
	wait_for hit_from_c
	wire notice sim1 65 "$(gid sim2)"
	wait_for miss_from_c
}

hit_from_c() { probe lookup sim1 1 "dgid=$(gid sim2)" timeout=0 && expect "base_lid=$(lid sim2)" "lmc=$LMC" node_type=1; }

miss_from_c() { probe lookup sim1 1 "dlid=$(lid sim2)" timeout=0 && expect ret=-EINPROGRESS; }

past_the_last() { assert_fails 'no such port' ibsa -C sim1 lookup $((lids[-1] + 1)); }

# The comments say when and from where the fabric was read.
shown_by_ibnetdiscover() { ibnetdiscover --load-cache "$1" | grep -v '^#' | sort; }

reads_ours() {
	assert_match "$(ibsa -C sim1 fabric --progress --cache ours.cache 2>&1)" '\[4/4\]'
	diff <(shown_by_ibnetdiscover ours.cache) <(shown_by_ibnetdiscover theirs.cache)
	assert test "$(shown_by_ibnetdiscover ours.cache | grep -c '^\[')" -gt 3
}

wrong_files() {
	head -c 1000 theirs.cache >cut.cache
	assert_fails truncated ibsa lookup --load-cache cut.cache 1
	assert_fails 'text output' ibsa fabric --load-cache theirs.text
}

settled
wait_for_clients sim1
check "lookup agrees with ibnetdiscover on every LID" agrees
check "and after a bulk fill of two requests" in_bulk
check "C gets a miss, then a hit, and a miss again after a notice" from_c
check "a LID that nobody has is named as such" past_the_last
check "ibnetdiscover reads our cache file and shows the same nodes and links" reads_ours
rmmod ibsa_probe ibsa
check "lookup agrees from ibnetdiscover's cache file, without the module" agrees --load-cache theirs.cache
check "a truncated file and the text output are named" wrong_files
