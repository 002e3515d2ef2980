#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: FABRIC=no
#
# trace against ibtracert and the SA, on links of every width and speed.

. /lab/lib.sh

# Both ends of a link get the same one of these, by the number in its host's or its leaf's name.
awk 'BEGIN {
		split("12xHDR 1xSDR 4xSDR 8xDDR 12xQDR 4xHDR 2xEDR 4xFDR 4xEDR 12xSDR 1xHDR 2xHDR 8xEDR 4xQDR 4xNDR 12xDDR", hosts, " ")
		split("4xHDR 4xHDR 4xEDR 12xQDR", leaves, " ")
	}
	/^(Ca|Switch)/ { node = $3 }
	/^\[/ {
		both = node $2
		if (match(both, /host[0-9]+/)) $NF = hosts[substr(both, RSTART + 4, RLENGTH - 4) + 1]
		else if (match(both, /leaf[0-9]/)) $NF = leaves[substr(both, RSTART + 4, 1) + 1]
	}
	{ print }' "$TOPOLOGY" >mixed
TOPOLOGY=/tmp/mixed fabric_up
modprobe ibsa
mapfile -t lids < <(ibsa --json fabric | jq '.nodes[] | select(.description != "host14").end_ports[].base_lid')
ndr=$(ibsa --json fabric | jq '.nodes[] | select(.description == "host14").end_ports[].base_lid')

same_hops() {
	local ours count=0
	while read -r lid ours; do
		assert_eq "$ours" "$(diag ibtracert sim1 "$(lid sim1)" "$lid" |
			sed -nE 's/^\[([0-9]+)\] -> .*\}\[([0-9]+)\] .*"(.*)"$/\1>\3:\2/p' | paste -sd ' ')" "LID $lid"
		count=$((count + 1))
	done < <(ibsa -C sim1 --json trace "${lids[@]}" | jq -r '"\(.dlid) \(.hops | map("\(.from.port)>\(.to.description):\(.to.port)") | join(" "))"')
	assert_eq $count 21 destinations
}

same_limits() {
	ibsa -C sim1 --json trace "${lids[@]}" | jq -c '[.dlid, .rate_gbps, .mtu]' >traced
	diff traced <(ibsa -C sim1 --json path "${lids[@]}" | jq -c '[.dlid, .rate_gbps, .mtu]')
	assert test "$(jq -s 'map(.[1]) | unique | length' traced)" -ge 8
}

bottleneck() {
	assert_eq "$(ibsa -C sim1 --json trace 0x0000000000100003 | jq -c '[.hops[] | select(.bottleneck) | .width, .speed]')" '[1,"SDR"]'
}

both_rates() { assert_match "$(ibsa -C sim0 trace "$ndr")" "NDR.*carries 120 Gb/s.*path record says 40 Gb/s"; }

draws() {
	ibsa -C sim1 fabric --dot --path "$(lid sim2)" | dot -Tplain >drawing
	assert_eq "$(grep -c ^node drawing) $(grep -c ^edge drawing)" '22 24'
	assert_eq "$(grep -cE '^edge.* (red|blue)$' drawing)" 4 "highlighted links"
}

dead_end() { assert_fails 'dead end' ibsa -C sim1 trace 4000; }

# Every switch is made to say that its port 1 leads to every LID.
loop() {
	wire mangle --patch "64=$(printf '01%.0s' {1..64})" --to sim1 --attr 0x15
	assert_fails 'loop: the route returns to' ibsa -C sim1 trace "$(lid sim2)"
	wire heal
}

check "the hops equal ibtracert's for every destination" same_hops
check "the rate and the MTU equal the SA's for every destination" same_limits
check "the slowest link is marked" bottleneck
check "where the SA does not know NDR, both rates are shown" both_rates
check "Graphviz draws the fabric with the route highlighted" draws
check "a dead end is named" dead_end
check "a loop is named" loop
