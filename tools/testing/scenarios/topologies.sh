#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: FABRIC=no
#
# The lab on fabrics as people have them, and packets that follow the forwarding tables.

. /lab/lib.sh

modprobe -a ib_umad simhca ibsa
! has_udping || modprobe udping

# Prints each port's GUID, number, rate and far end.
shape() { diag ibnetdiscover sim0 -p | awk '{ $2 = $9 = ""; print }' | sort; }

saved_forms() {
	/lab/topology 4 >plain
	wire start plain
	diag ibnetdiscover sim0 >discovered
	diag ibnetdiscover sim0 -p >ports
	shape >expected
	wire stop
	{ printf '\xef\xbb\xbfCabling as of May\n' && sed 's/^/    /; s/$/\r/' discovered; } >saved
	wire start saved
	shape | diff expected -
	wire stop
	assert_fails 'ports: line 1: .*without -p' wire start ports
}

echoes() { udping "$1" ping "$3" "$(udping "$2" qpn)"; }

# Each is cabled on its second port, and one has the GUID of its node.
back_to_back() {
	cat >pair <<-'END'
		caguid=0xa000
		Ca 2 "near"
		[2](a000) "far"[2](b007)
		Ca 2 "far"
	END
	TOPOLOGY=/tmp/pair fabric_up
	assert_eq "$(wire show | jq -c 'map(.guid)')" '["0x000000000000a000","0x000000000000b007"]'
	assert_eq "$(ibsa -C sim1 --json fabric | jq -c '.nodes[] | select(.description == "far").end_ports | map([.port, .port_guid])')" \
		'[[2,"0x000000000000b007"]]'
	echoes sim0 sim1 fe80::b007
	wire unlink 'far[2]'
	assert port_is down sim1
	fabric_down
}

two_subnets() {
	local rail
	for rail in a b; do
		printf 'Switch 2 "%s"\n[1] "%s0"[1]\n[2] "%s1"[1]\nCa 1 "%s0"\nCa 1 "%s1"\n' $rail{,,,,}
	done >rails
	wire start rails --node a0 --node b0
	wire add dual --node a1 --node b1
	opensm_start
	opensm_start -C sim1
	assert_eq "$(lid sim0) $(lid dual:1)" "$(lid sim1) $(lid dual:2)" "the LIDs of both subnets"
	assert_eq "$(ibsa -C dual -P 1 --json lookup "$(lid sim0)" | jq -r .description)" a0
	assert_eq "$(ibsa -C dual -P 2 --json lookup "$(lid sim0)" | jq -r .description)" b0
	assert_fails 'no path' ibsa -C dual -P 2 path "$(guid sim0)"
	wire clear
	echoes dual:2 sim1 "$(gid sim1)"
	assert_eq "$(wire log --kind ud | jq -r .to | paste -sd ' ')" 'sim1 dual:2'
	fabric_down
}

same_route() {
	local dlid
	for dlid in $(($(lid sim2))) $(($(lid sim2) + 1)); do
		assert_eq "$(wire route sim1 "$dlid" | sed 's/.*\[//; s/]//' | paste -sd ' ')" \
			"$(diag ibtracert sim1 "$(lid sim1)" "$dlid" | sed -nE 's/^\[([0-9]+)\] -> .*/\1/p' | paste -sd ' ')"
	done
}

# Prints the ports between switches that a packet from sim1 to a LID leaves by.
uplinks() { wire route sim1 "$1" | sed '1d; $d'; }

fails_over() {
	local slids=() dlids=() slid dlid link qpn
	while read -r slid _ dlid; do
		slids+=("$slid") dlids+=("$dlid")
	done < <(udping sim1 pair "$(gid sim2)")
	assert_eq "$({ uplinks "${dlids[0]}" && uplinks "${dlids[1]}"; } | sort -u | wc -l)" 4 "different links"
	qpn=$(udping sim2 qpn) link=$(uplinks "${dlids[0]}" | tail -n 1)
	assert_match "$(udping sim1 ping-pair "$qpn")" "from LID ${dlids[0]}, which saw LID ${slids[0]} "
	opensm_signal STOP
	wire unlink "$link"
	wire clear
	assert_match "$(udping sim1 ping-pair "$qpn")" "from LID ${dlids[1]}, which saw LID ${slids[1]} "
	assert_eq "$(wire log --kind ud --from sim1 | jq -r .fate | paste -sd ' ')" 'dead-port delivered'
	wire relink "$link"
	opensm_signal CONT
}

lost_at_a_dead_port() {
	local link
	wait_for echoes sim1 sim2 "$(gid sim2)"
	link=$(wire route sim1 "$(lid sim2)" | sed -n 3p)
	opensm_signal STOP
	wire unlink "$link"
	wire clear
	refute echoes sim1 sim2 "$(gid sim2)"
	assert_eq "$(wire log --kind ud | jq -r .fate)" dead-port
	opensm_signal CONT
	opensm_signal HUP
	wait_for echoes sim1 sim2 "$(gid sim2)"
	lacks "$link" wire route sim1 "$(lid sim2)"
}

check "ibnetdiscover's output as people save it gives the same fabric, or the line at fault" saved_forms
check_with_udping "two hosts back to back work on their second ports, with the file's GUIDs" back_to_back
check_with_udping "two subnets with the same LIDs work side by side" two_subnets
fabric_up
check "packets take the routes that ibtracert shows" same_route
check_with_udping "a failover pair takes different links, and its alternate carries on while the SM is frozen" fails_over
check_with_udping "a packet is lost at a cut link until the SM routes around it" lost_at_a_dead_port
