#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# kernels: rust
#
# The sample ULP sends over what ibsa resolves: plain paths, multipath and aliases.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

ALIAS=0x0002c9aa00000001 ALIAS_GID=fe80::2:c9aa:0:1
modprobe udping
peer=$(gid sim2) qpn=$(udping sim2 qpn)
own_gid=$(ibsa -C sim1 --json ports | jq -r '.[0].gid')

# echoes SOURCE DESTINATION [OPTION...]
echoes() {
	assert_eq "$(udping sim1 ping "$2" "$qpn" "${@:3}")" "echo from LID $(lid sim2), which saw LID $(lid sim1) and $1"
}

crosses_each_path() {
	local echoes slid dlid from saw
	echoes=$(udping sim1 ping-all "$peer" "$qpn" | tr -c '0-9\n' ' ')
	assert test "$(sort -u <<<"$echoes" | wc -l)" -ge 4
	while read -r slid dlid from saw; do
		assert_eq "$saw $from" "$slid $dlid"
	done <<<"$echoes"
	assert_eq "$(cut -d' ' -f1 <<<"$echoes" | sort -u | wc -l)" 4 "source LIDs"
}

# Prints how many destinations have paths, and how many have errors.
twenty_destinations() {
	local guids
	mapfile -t guids < <(ibsa -C sim1 --json fabric | jq -r '[.nodes[].end_ports[].port_guid][:19][]')
	{ ibsa -C sim1 --json multipath "${guids[@]:0:7}" 0x0000dead0000beef "${guids[@]:7}" || true; } |
		jq -r 'group_by(.error != null) | map(unique_by(.dgid) | length) | join(" ")'
}

without_the_capability() {
	# Bit 10 of the CapabilityMask.
	wire mangle --patch 58=22 --to sim1 --attr class-port-info
	wire event sim1 sm-change
	wait_for prints false capable
	wire clear
	assert_eq "$(twenty_destinations)" '19 1'
	assert_eq "$(wire count --attr multipath)" 0
	wire heal
	wire event sim1 sm-change
	wait_for prints true capable
}

capable() { ibsa -C sim1 --json ports | jq '.[0].sa_multipath'; }

failover_pair() {
	assert_eq "$(ibsa -C sim1 --json multipath --failover "$peer" | jq 'map([.slid, .dlid]) | unique | length')" 2
}

from_c() {
	probe multipath sim1 1 "dgid=$peer" n=3 && expect ret=0 paths=3 handles=3 errors=1
}

registers() {
	assert_eq "$(ibsa -C sim1 --json alias add $ALIAS | jq -r '"\(.gid) \(.sgid_index)"')" "$ALIAS_GID 1"
	assert_eq "$(gid sim1 1)" fe80:0000:0000:0000:0002:c9aa:0000:0001
	assert_eq "$(ibsa -C sim1 --json alias add | jq .sgid_index)" 2
	assert_eq "$(ibsa -C sim1 --json alias | jq length)" 2
}

duplicates() {
	assert_fails 'in use' ibsa -C sim1 alias add $ALIAS
	assert_fails 'in use' ibsa -C sim2 alias add $ALIAS
	assert_eq "$(ibsa -C sim2 --json alias)" '[]'
}

to_an_alias() {
	local far
	far=$(ibsa -C sim2 --json alias add | jq -r .gid)
	wire clear
	echoes "GID $own_gid" "$far"
	assert_eq "$(wire log --kind ud --from sim1 | jq -r .dgid)" "$far"
	assert_eq "$(ibsa -C sim1 --json multipath --sgid $ALIAS "$far" | jq -c 'map([.sgid, .dgid, .ah.sgid_index]) | unique')" \
		"[[\"$ALIAS_GID\",\"$far\",1]]"
	assert_eq "$(ibsa -C sim1 --json lookup "$far" | jq -r .port_guid)" "$(guid sim2)"
}

loopback() {
	resolve sgid=$ALIAS_GID "dgid=$(gid sim1 2)" && expect "dlid=$(lid sim1)" grh=1 sgid_index=1
	assert_match "$(udping sim1 ping "$(gid sim1 2)" "$(udping sim1 qpn)" $ALIAS_GID)" "GID $ALIAS_GID\$"
}

joins_under_an_alias() {
	assert_eq "$(ibsa -C sim1 --json mcast join ff12::5 --qkey 1 --sgid $ALIAS | jq -r .port_gid)" $ALIAS_GID
	probe join sim1 1 dgid=ff12::5
	await heard ret=-EADDRINUSE
	probe release sim1 1
	ibsa -C sim1 mcast leave ff12::5
}

restored() {
	opensm_kill
	wire gid sim1 1 0
	wire gid sim1 2 0
	opensm_start
	wait_for echoes "GID $ALIAS_GID" "$peer" $ALIAS_GID
}

deletes() {
	wait_for prints '[false,false]' restoring
	ibsa -C sim1 alias delete $ALIAS
	assert_fails 'no path' ibsa -C sim2 path $ALIAS
	assert_fails 'did not register' ibsa -C sim1 alias delete $ALIAS
	refute udping sim1 ping "$peer" "$qpn" $ALIAS_GID
}

restoring() { ibsa -C sim1 --json alias | jq -c 'map(.restoring)'; }

to_a_port_that_requires_a_grh() {
	wire add grh --grh-required
	assert_match "$(wait_for udping grh ping "$peer" "$qpn")" GID
	wire remove grh
}

check "a datagram without a GRH is echoed" echoes "no GRH" "$peer"
check "a datagram with a GRH is echoed" echoes "GID $own_gid" "$peer" grh
check "a datagram to a LID is echoed" echoes "no GRH" "$(lid sim2)"
check "a port that requires a GRH sends one unasked" to_a_port_that_requires_a_grh
check "a datagram crosses each LMC path with its own source LID" crosses_each_path
check "20 destinations, one unknown, give 19 answers and 1 error" prints '19 1' twenty_destinations
check "an SA without MultiPathRecord gives the same through PathRecords" without_the_capability
check "a failover pair has two different paths" failover_pair
check "multipath gives C a handle for each path" from_c
check "aliases are registered, given or assigned" registers
check "a duplicate alias is an error" duplicates
check "a datagram from an alias arrives with that SGID" echoes "GID $ALIAS_GID" "$peer" $ALIAS_GID
check "an alias works as a destination, and comes back as asked" to_an_alias
check "two aliases of one port are a loopback path" loopback
check "an alias can join a group, which a second source then cannot" joins_under_an_alias
check "aliases are restored after the SM forgets them" restored
check "a deleted alias is gone" deletes
