#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: LMC=7
#
# Under each condition, ibsa gets every path that the kernel's client gets, byte for byte: by
# its twin, and as that client's local service.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh
. /src/tools/testing/topologies/lib.sh

# With LMC 7, the 16 hosts have 2,048 of the LIDs from here on. There are gaps behind the switches.
FIRST=128

# same DEVICE KERNEL_GETS KEY=VALUE...: the count is a regular expression.
same() {
	probe parity "$1" 1 "${@:3}"
	expect "kernel=$2" missing=0 differing=0
}

# for_each_ulp DEVICE GID KEY=VALUE...: the later ones can come from the cache.
for_each_ulp() {
	local like
	for like in plain ipoib srp cm; do same "$1" 1 "dgid=$2" like=$like service=7 "${@:3}"; done
	for like in ipoib srp cm; do
		same "$1" 1 "dgid=$2" like=$like service=7 kernel=1 "${@:3}"
		expect served=1
	done
}

# same_served DEVICE KERNEL_GETS KEY=VALUE...: a burst through the local service, which takes no
# query by LID. Each query is for another service, and none is answered from the cache.
same_served() {
	tune twin_max_age_ms 0
	same "$1" "$2" "dgid=$(gid sim2)" like=cm service=1 kernel=1 "${@:3}"
	tune twin_max_age_ms 1000
}

burst() {
	afresh
	same sim1 '2[0-9]{3}' dlid=$FIRST n=2500
	same_served sim1 2000 n=2000
	expect served=2000
	for_each_ulp sim1 "$(gid sim2)"
}

# The burst lasts longer than a query's timeout.
slow() {
	afresh
	wire delay 600 --to sim1 --attr path
	same sim1 '[1-9][0-9]{2,}' dlid=$FIRST n=1000 timeout=4000
	same_served sim1 200 n=200 timeout=4000
	expect served=200
}

lossy() {
	afresh
	wire drop --percent 20 --from sim1 --attr path
	same sim1 '1[0-9]{2}' dlid=$FIRST n=300 timeout=5000
	same_served sim1 100 n=100 timeout=5000
	expect served=100
}

# The kernel's client gives up at the first BUSY.
busy() {
	afresh
	wire busy --percent 20 --from sim1 --attr path
	same sim1 '1[0-9]{2}' dlid=$FIRST n=300
	expect "ibsa=$healthy"
	same_served sim1 '[5-9][0-9]' n=100
	expect served=100
}

locked_down() {
	afresh
	lock_down
	wire drop --from sim1 --method get-table
	wire event sim1 reregister
	wait_for same sim1 1 dlid=$FIRST
	probe watch sim1 1 "dgid=$(gid sim0)"
	ibsa -C sim1 -t 2000 lookup --prefetch &>/dev/null &
	same sim1 "$healthy" dlid=$FIRST n=300 timeout=5000
	for_each_ulp sim1 "$(gid sim2)" timeout=5000
	refute wait $!
	probe release sim1 1
}

missed_event() {
	afresh
	trap 'wire port sim1 --restore' EXIT
	wire port sim1 --state down
	wait_for is_refused
	wire port sim1 --state active --quiet
	wait_for kernel_answers
	for_each_ulp sim1 "$(gid sim2)"
}

is_refused() { resolve "dlid=$FIRST" && expect ret=-ENETDOWN; }

# After a port event, the kernel's client takes a moment to make its AH to the SM.
kernel_answers() { probe query "${1:-sim1}" 1 "dgid=$(gid sim0)" kernel=1 timeout=2000 && await results pending=0 && expect ok=1; }

# The SM's host answers in its place.
dead() {
	afresh
	opensm_kill
	same sim1 0 dlid=$FIRST n=10 timeout=500
	expect ibsa=0
	same_served sim1 0 n=10 timeout=500
	expect ibsa=0
}

restarted() {
	afresh
	same sim1 '[0-9]+' dlid=$FIRST n=10 timeout=600000 together=1 >outcome &
	wait_for sent --from sim1 --attr path
	opensm_start
	wait $!
	assert_match "$(<outcome)" ' ibsa=10 '
	wait_for kernel_answers
	same sim1 "$healthy" dlid=$FIRST n=300
	same_served sim1 100 n=100
	expect served=100
}

# stalled COMMAND...
stalled() {
	afresh
	opensm_signal STOP
	"$@" n=50 timeout=30000 together=1 &
	wait_for is_repeated
	opensm_signal CONT
	wait $!
}

is_repeated() { (($(requests) > $(transactions --from sim1 --attr path))); }

virtual_function() {
	wire add vf --function-of sim1
	wait_for kernel_answers vf
	for_each_ulp vf "$(gid sim2)"
	for_each_ulp vf "$(gid sim1)"
	for_each_ulp sim2 "$(gid vf)"
	same vf "$healthy" dlid=$FIRST n=300
	wire remove vf
}

# Tenants are limited members of the default partition, and full members of their own.
limited_membership() {
	printf '%s\n' 'Default=0x7fff : ALL=limited, SELF=full;' \
		"Blue=0x02b4 : SELF=full, $(guid sim1)=full, $(guid sim2)=full;" >partitions
	opensm_restart -P /tmp/partitions
	wait_for kernel_answers
	for_each_ulp sim1 "$(gid sim2)" pkey=0x82b4
	for_each_ulp sim1 "$(gid sim0)" pkey=0x7fff
	same sim1 0 "dgid=$(gid sim2)" like=ipoib
	expect ibsa=0
	same_served sim1 0
	expect ibsa=0
	same sim1 '[1-9][0-9]+' dlid=$FIRST n=500
}

no_default_pkey() {
	wire pkey sim1 0 0x82b4
	wire pkey sim1 1 0
	assert_eq "$(wire get sim1 pkeys | jq -c .)" '["0x82b4"]'
	wait_for kernel_answers
	for_each_ulp sim1 "$(gid sim2)" pkey=0x82b4
}

lash() {
	local from to levels=
	for from in sim{1..5}; do
		for to in sim{0..5}; do
			for_each_ulp "$from" "$(gid "$to")" >/dev/null
			probe query "$from" 1 "dgid=$(gid "$to")" >/dev/null
			await results ok=1 >/dev/null
			levels+=$(field sl)
		done
	done
	assert_match "$levels" '[1-9]'
}

router() {
	local peer
	peer=$(gid sim2)
	for_each_ulp sim1 "$peer"
	for_each_ulp sim1 fec0:0:0:2::77
	for_each_ulp sim1 "fec0:0:0:2:${peer:20}"
	same sim1 0 "dgid=fec0:0:0:9:${peer:20}"
	expect ibsa=0
	same_served sim1 0 "dgid=fec0:0:0:9:${peer:20}"
	expect ibsa=0
}

settled
# How many paths the first 300 LIDs have.
probe parity sim1 1 dlid=$FIRST n=300
healthy=$(field kernel)
check "a burst of 2,000" burst
check "a slow SA" slow
check "a lossy SA" lossy
check "a busy SA" busy
check "a locked-down SA" locked_down
check "a missed event" missed_event
check "an SA that stalls" stalled same sim1 50 dlid=$FIRST
check "an SA that stalls under the local service" stalled same_served sim1 50
check "a dead SA" dead
check "a restarted SA" restarted
check "a virtual function" virtual_function
check "limited membership" limited_membership
check "no default P_Key" no_default_pkey
fabric_down
ring_up
check "LASH" lash
check "a router" router
