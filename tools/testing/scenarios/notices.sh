#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: IBSA_ARGS=notices=Y
#
# Subscriptions at the SA, and the Reports that come of them.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

# Prints the traps that the SA has sim1 down for.
traps() {
	diag saquery sim0 InformInfoRecord "$(gid sim1)" | sed -n 's/.*trap_num\.*//p' | sort -n | paste -sd ' '
}

shared_with_a_ulp() {
	wire clear
	probe subscribe sim1 1 trap=65 && expect ret=0
	wire notice sim1 64 fe80::1
	wire notice sim1 65 fe80::2
	await heard calls=1 trap=65 'gid=fe80:.*:0002'
	wait_for prints 2 wire count --from sim1 --method report-resp
	probe release sim1 1
	assert_eq "$(wire count --from sim1 --attr inform-info)" 0
}

own_trap() {
	probe subscribe sim1 1 trap=66
	wait_for prints '64 65 66 68 69' traps
	ibsa -C sim2 mcast join ff12::77 --qkey 1
	await heard trap=66 'gid=ff12:.*:0077'
	probe release sim1 1
	wait_for prints '64 65 68 69' traps
}

ignores_another_sender() {
	local before
	before=$(counter foreign)
	afresh
	resolve "dlid=$(lid sim2)"
	wire notice sim1 69 --slid 777
	wait_for prints $((before + 1)) counter foreign
	cached "dlid=$(lid sim2)" && expect ret=0
	assert_eq "$(wire count --from sim1 --method report-resp)" 0
}

dropped_some() { (($(counter notices_dropped))); }

flood() {
	probe subscribe sim1 1 trap=65
	wait_for flood_overflows
	probe release sim1 1
}

flood_overflows() {
	wire notice sim1 65 fe80::2 --repeat 400
	dropped_some
	shows heard 'failures=[1-9][0-9]*'
}

after_a_restart() {
	opensm_restart
	wait_for prints '64 65 68 69' traps
}

resubscribes_once_active() {
	subscribed
	wire port sim1 --state down
	wire clear
	wire event sim1 reregister
	assert_eq "$(wire count --from sim1 --attr inform-info)" 0
	wire port sim1 --restore
	wait_for prints 4 accepted
}

accepted() { wire log --to sim1 --attr inform-info | jq -s 'map(select(.status == 0).data) | unique | length'; }

unloads() {
	subscribed
	rmmod ibsa_probe ibsa
	assert prints '' traps
}

switched_off() {
	wire clear
	modprobe ibsa notices=0
	modprobe ibsa_probe
	wait_for notices_are off
	probe subscribe sim1 1 trap=65 && expect ret=-EOPNOTSUPP
	assert_eq "$(wire count --attr inform-info)" 0
}

# reload PARAMETER...
reload() {
	rmmod ibsa_probe ibsa
	wire clear
	modprobe ibsa "$@"
	modprobe ibsa_probe
}

by_default() {
	rm /run/modprobe.d/ibsa.conf
	reload
	wait_for notices_are off
	wire event sim1 reregister
	resolve "dgid=$(gid sim2)" && expect ret=0
	assert_eq "$(</sys/module/ibsa/parameters/notices)" auto
	assert_eq "$(wire count --attr inform-info)" 0
}

only_for_a_ulp() {
	probe subscribe sim1 1 trap=66 && expect ret=0
	wait_for prints 66 traps
	ibsa -C sim2 mcast join ff12::78 --qkey 1
	await heard trap=66 'gid=ff12:.*:0078'
	probe release sim1 1
	wait_for prints '' traps
}

spellings() {
	local pair
	rmmod ibsa_probe ibsa
	wire remove sim1
	wire remove sim2
	for pair in notices:Y notices=on:Y notices=n:N notices=auto:auto; do
		modprobe ibsa "${pair%:*}"
		assert_eq "$(</sys/module/ibsa/parameters/notices)" "${pair#*:}"
		rmmod ibsa
	done
	assert_fails 'Invalid argument' modprobe ibsa notices=always
}

subscribed
check "with notices=Y a port subscribes to traps 64, 65, 68 and 69" prints '64 65 68 69' traps
check "a ULP shares the port's subscription, and each Report is acknowledged" shared_with_a_ulp
check "a ULP's own trap is subscribed, heard from OpenSM and unsubscribed" own_trap
check "a Report that is not from the SM changes nothing" ignores_another_sender
check "a flood of notices is cut, and subscribers hear of that" flood
check "the port subscribes again after OpenSM restarts" after_a_restart
check "a reregister while the port is down resubscribes once it is active" resubscribes_once_active
check "unloading unsubscribes" unloads
check "notices=0 subscribes to nothing" switched_off
check "by default nothing is subscribed to" by_default
check "by default a ULP's trap is subscribed to, and no other" only_for_a_ulp
check "the parameter takes 'auto' and what a bool takes" spellings
