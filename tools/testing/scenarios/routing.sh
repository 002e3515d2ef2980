#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: FABRIC=no
#
# Routing engines that give paths their own SLs or no route at all, routers, and subnet prefixes.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh
. /src/tools/testing/topologies/lib.sh

ask() { ibsa -C sim1 --json "$@"; }

# sa_levels PORT: prints DLID:SL for each host, as saquery has them.
sa_levels() {
	diag saquery sim0 PathRecord --slid "$(lid "$1")" | awk -F '\\.+' -v hosts=" ${lids[*]} " '
		/\tdlid/ { dlid = $2 }
		/\tsl\./ && index(hosts, " " dlid " ") { print dlid ":" substr($2, 3) }' | sort -u | xargs
}

levels() { ibsa -C "$1" --json "${@:3}" "${guids[@]}" | jq -r "$2" | sort -u | xargs; }

service_levels() {
	local port theirs all=
	for port in sim2 sim3 sim5; do
		theirs=$(sa_levels $port)
		wire clear
		assert_eq "$(levels $port '"\(.dlid):\(.sl)"' ah)" "$theirs" "ah from $port"
		assert_eq "$(levels $port '.[] | "\(.dlid):\(.ah.sl)"' multipath)" "$theirs" "multipath from $port"
		ibsa -C $port cache prefetch >/dev/null
		assert_eq "$(levels $port '"\(.dlid):\(.sl)"' path)" "$theirs" "prefetched by $port"
		assert_eq "$(wire log --from $port | jq -sc 'map(.sl) | unique')" "[$(port_number $port sm_sl)]" "SL to the SA"
		all+=$theirs
	done
	assert_match "$all" ':[1-9]'
}

failover_levels() {
	local theirs path first levels=
	theirs=$(sa_levels sim5)
	for first in 0 2 4; do
		for path in $(ibsa -C sim5 --json multipath --failover --from "${guids[5]}" --from "${guids[4]}" "${guids[@]:first:2}" |
			jq -r --argjson own "${lids[5]}" '.[] | select(.slid == $own) | "\(.dlid):\(.sl)"'); do
			assert_match " $theirs " " $path "
			levels+=$path
		done
	done
	assert test "$levels"
}

through_the_router() {
	local gateway
	gateway=$(ask fabric | jq '.nodes[] | select(.node_type == "router").end_ports[0].base_lid')
	assert_eq "$(ask ah "$peer" | jq -c '[.dlid, .grh]')" "[$(lid sim2),false]"
	assert_eq "$(ask ah "$far" | jq -c '[.dlid, .grh, .hop_limit]')" "[$gateway,true,255]"
	assert_eq "$(ask multipath "$far" "$peer" | jq -c 'map(.dlid)')" "[$gateway,$(lid sim2)]"
	assert_eq "$(ask trace "$far" | jq -r '.hops[-1].to.description')" gateway
	assert_fails 'no path' ask path "$unrouted"
}

lookup_minds_the_prefix() {
	assert_eq "$(ask lookup "$peer" | jq .base_lid)" "$(lid sim2)"
	assert_fails 'no such port' ask lookup "$far"
	assert_fails 'no such port' ask lookup "$unrouted"
}

is_member() { [[ $(diag saquery sim0 --smkey 1 MCMemberRecord --mgid "$1" --gid "$2") == *PortGid* ]]; }
sources() { ask mcast | jq -r 'sort_by(.mgid) | map(.error // .port_gid) | join(" ")'; }

new_prefix() {
	local alias=2:c9aa:0:1
	ask alias add 0x0002c9aa00000001
	ask mcast join ff12::1 --qkey 1
	ask mcast join ff12::2 --qkey 1 --sgid fec0:0:0:1:$alias
	probe watch sim1 1 "dgid=$peer" "sgid=fec0:0:0:1:$alias"
	await heard ret=0 'dgid=fec0::1:.*'
	opensm_restart --subnet_prefix 0xfec0000000000005
	wait_for -t 60 shows heard ret=0 stale=0 "dlid=$(lid sim2)" 'dgid=fec0::5:.*'
	wait_for -t 60 prints "$(port_says gid) fec0::5:$alias" sources
	assert is_member ff12::1 "$(gid sim1)"
	assert is_member ff12::2 fec0:0:0:5:$alias
	assert_eq "$(ask lookup "$(lid sim2)" | jq -r .gid)" "$(port_says gid sim2)"
	probe release sim1 1
}

# found PATHS_AND_ERRORS ARGUMENT...
found() {
	assert_match "$({ ask multipath "${@:2}" || true; } | jq -c '[map(select(.error == null)), map(select(.error))] | map(length)')" "^\\[$1\\]"
}

routable_pairs() {
	local sources=(--from "$(guid sim1)" --from "$(guid sim3)") west east
	west=$(guid sim2) east=$(guid sim4)
	assert_fails 'no path' ask path "$east"
	found 2,2 "${sources[@]}" "$east" "$west"
	found 2,0 --failover "${sources[@]}" "$west" "$east"
	found '2,[0-2]' --failover "${sources[@]}" "$east" "$west"
	found '1,[01]' --failover "$east" "$west"
}

ring_up
lids=() guids=()
for port in sim{0..5}; do lids+=("$(lid "$port")") guids+=("$(guid "$port")"); done
peer=$(gid sim2)
far=fec0:0:0:2:${peer:20} unrouted=fec0:0:0:9:${peer:20}
check "under LASH, each way of asking gives the SL of the SA's PathRecord" service_levels
check "and so does a failover search" failover_levels
check "a GID of another subnet is reached through the router, whatever its GUID" through_the_router
check "lookup takes neither the router nor a local port for a far one" lookup_minds_the_prefix
check "watches, memberships and aliases follow a new subnet prefix" new_prefix
fabric_down
two_roots_up
check "a failover search finds the routable pairs, in whichever order they are given" routable_pairs
