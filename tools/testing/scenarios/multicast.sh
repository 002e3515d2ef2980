#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Memberships, beside the kernel's own IPoIB.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

BROADCAST=ff12:401b:ffff::ffff:ffff

# is_member MGID: the SA lists sim1. Only a trusted request sees members.
is_member() {
	local records
	records=$(diag saquery sim0 --smkey 1 MCMemberRecord --mgid "$1" --gid "$(gid sim1)")
	[[ $records == *PortGid* ]]
}

is_no_member() { refute is_member "$1"; }

joins() {
	probe join sim1 1 "dgid=$BROADCAST" "$@"
	await heard calls=1
}

base_gid() {
	joins && expect ret=0 grh=1 sgid_index=0 'dlid=49[0-9]{3}'
	assert is_member $BROADCAST
	probe release sim1 1
	wait_for is_no_member $BROADCAST
}

ibsa_leaves_first() {
	ipoib_up sim1 10.0.0.1
	joins && expect ret=0
	probe release sim1 1
	assert is_member $BROADCAST
}

# The group runs at 10 Gb/s, code 3. Code 5 is 5 Gb/s, and code 11 is 14 Gb/s.
selectors_on_a_joined_group() {
	joins rate=5 pkey=0x7fff && expect ret=0
	joins rate=11 && expect ret=-ERANGE
	joins mtu=1 && expect ret=-ERANGE
	joins pkey=0x8123 && expect ret=-ENOKEY
}

ipoib_leaves_first() {
	joins && expect ret=0
	rmmod ib_ipoib
	assert is_member $BROADCAST
}

rejoins() {
	opensm_restart
	await heard 'failures=[1-9]' ret=0
	wait_for is_member $BROADCAST
}

rejoins_once_active() {
	joins
	wire port sim1 --state down
	wire event sim1 reregister
	await heard 'ret=-ENET(RESET|DOWN)'
	wire clear
	wire port sim1 --restore
	await heard ret=0
	assert test "$(wire count --from sim1 --attr mcmember --method set)" -ge 1
}

fails_at_once() {
	probe join sim1 1 dgid=ff12::404
	await heard calls=1 ret=-ECONNREFUSED
	ibsa -C sim2 mcast join ff12::404 --qkey 5
	await heard calls=2 ret=0
	probe join sim1 1 dgid=fe80::1 && expect ret=-EINVAL
}

# OpenSM picks 14 Gb/s, whose code is above that of 20 Gb/s.
command_line() {
	assert_eq "$(ibsa -C sim1 --json mcast join ff12::9 --qkey 7 --mtu 1024 --rate '<20' | jq -c '[.qkey, .mtu, .rate_gbps]')" '[7,1024,14]'
	assert_eq "$(ibsa -C sim1 --json mcast | jq -r '.[] | select(.held).mgid')" ff12::9
	ibsa -C sim1 mcast leave ff12::9
	wait_for is_no_member ff12::9
	assert_fails 'did not join' ibsa -C sim1 mcast leave ff12::9
}

group_mode() {
	modprobe udping
	udping sim1 join ff12::abc
	udping sim2 join ff12::abc
	assert_match "$(wait_for udping sim1 ping-group)" "echo from LID $(lid sim2), which saw LID $(lid sim1) and GID"
	opensm_restart
	wait_for udping sim1 ping-group
	udping sim1 leave
	refute udping sim1 ping-group
}

outlives_its_adapter() {
	joins
	wire remove sim1
	await heard ret=-ENODEV
	probe release sim0 1
}

check "a membership is the base GID's, and delivers the AH" base_gid
check "IPoIB stays a member when an ibsa user leaves" ibsa_leaves_first
check "selectors and P_Keys are judged rightly on a group that IPoIB has joined" selectors_on_a_joined_group
check "an ibsa user stays a member when IPoIB leaves" ipoib_leaves_first
check "a membership returns after OpenSM restarts" rejoins
check "a reregister while the port is down rejoins once it is active" rejoins_once_active
check "a join that fails is reported once, and tried again" fails_at_once
check "the command joins with selectors, lists and leaves" command_line
check_with_udping "udping's group mode gets an echo, after a restart too" group_mode
check "a membership can outlive its adapter" outlives_its_adapter
