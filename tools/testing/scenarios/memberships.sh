#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: FABRIC=no
#
# Groups that go from under a send-only member, and joins that the SA refuses.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

# sim2's link is 1x SDR, which is too slow for the broadcast group.
sed '/"host2"\[1\]\|"switch"\[3\]/s/4xEDR/1xSDR/' /src/tools/testing/lab/one-switch.topology >slow
printf '%s\n' 'Default=0x7fff, ipoib : ALL=full;' 'Blue=0x02b4, ipoib : SELF=full;' >partitions
OPENSM_ARGS='-P /tmp/partitions' TOPOLOGY=/tmp/slow fabric_up

create() { ibsa -C sim0 --json mcast join "$1" --qkey 5 | jq .mlid; }
is_gone() { [[ -z $(diag saquery sim0 MCMemberRecord --mgid "$1") ]]; }
believed() { ibsa -C sim1 --json mcast | jq -r --arg mgid "$1" '.[] | select(.mgid == $mgid) | .error // .mlid'; }

# move_group MGID OTHER: it goes with its last full member, and comes back once OTHER has its MLID.
move_group() {
	local old
	old=$(create "$1")
	assert_eq "$(ibsa -C sim1 --json mcast join "$1" --state send-only | jq .mlid)" "$old"
	ibsa -C sim0 mcast leave "$1"
	wait_for is_gone "$1"
	assert_eq "$(create "$2")" "$old"
	create "$1" >mlid
}

# follows SECONDS MGID
follows() {
	wait_for -t "$1" prints "$(<mlid)" believed "$2"
	assert_match "$(diag saquery sim0 --smkey 1 MCMemberRecord --mgid "$2" --gid "$(gid sim1)")" PortGid
}

# refused ERRNO MESSAGE PORT MGID [OPTION...]
refused() {
	assert_fails "$2" ibsa -C "$3" -t 20000 mcast join "${@:4}"
	probe join "$3" 1 "dgid=$4"
	await heard calls=1
	expect "ret=-$1"
	probe release "$3" 1
}

no_mlid_left() {
	local group message=
	{
		echo 'Default=0x7fff, ipoib :'
		printf 'mgid=ff12::f:%x\n' {1..1020}
		echo 'ALL=full;'
	} >partitions
	opensm_restart -P /tmp/partitions
	for group in {1..8}; do message=$(ibsa -C sim1 -t 20000 mcast join "ff12::e:$group" --qkey 1 2>&1) || break; done
	assert_match "$message" 'no MLID left'
	ibsa -C sim1 mcast leave ff12::e:1
	wait_for ibsa -C sim1 mcast join "ff12::e:$group" --qkey 1
}

check "a group is moved under a send-only member" move_group ff12::a1 ff12::b1
check "a port that is too slow for a group is told so" refused EMEDIUMTYPE 'too slow' sim2 ff12:401b:ffff::ffff:ffff
check "a port in the wrong partition is told so" refused ENOKEY partition sim1 ff12:401b:82b4::ffff:ffff
check "a group that does not exist is neither" refused ECONNREFUSED 'give --qkey' sim1 ff12::404
check "by default, the send-only member finds the new MLID by asking" follows 90 ff12::a1

rmmod ibsa_probe ibsa
modprobe ibsa notices=Y
subscribed
check "with notices=Y, a group is moved likewise" move_group ff12::a2 ff12::b2
check "and the member follows sooner than it would ask" follows 20 ff12::a2
check "a join for which no MLID is left is told so, and works once one is free" no_mlid_left
