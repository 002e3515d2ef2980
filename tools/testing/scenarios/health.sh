#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: TOPOLOGY=tools/testing/lab/one-switch.topology
#
# What ports, the metrics and the kernel's log say while the SA and the link come and go.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

# says JQ_FILTER ARGUMENT...: of sim1.
says() { ibsa -C sim1 --json ports "${@:2}" | jq -c ".[0] | $1"; }

# Prints the labels of sim1's state gauges that are 1.
states() { ibsa -C sim1 stats --prometheus | sed -nE 's/^ibsa_.*,(state|contact|server)="(.*)"\} 1$/\2/p' | xargs; }

gauge() { ibsa -C sim1 stats --prometheus | sed -n "s/^$1{.*} //p"; }

logged() { dmesg -t | sed -n 's/^ibsa: sim1 port 1: //p'; }

is_old() { assert_eq "$(says '.last_reply_ms >= 2000')" true; }

looking_sends_nothing() {
	wire clear
	wait_for is_old
	assert_match "$(ibsa -C sim1 ports)" 'CONTACT +LAST_REPLY.*answering +[0-9]+\.[0-9] s'
	assert_eq "$(gauge ibsa_sa_last_reply_age_seconds | jq '. >= 2 and . < 600')" true
	assert_eq "$(wire count --from sim1)" 0
}

asks() {
	local before
	before=$(says .last_reply_ms)
	wire clear
	assert_eq "$(says "[.answered, .contact, .last_reply_ms < $before]" --ask)" '[true,"answering",true]'
	assert_eq "$(transactions --from sim1) $(transactions --from sim1 --attr class-port-info)" '1 1'
	assert_eq "$(ibsa --json ports --ask | jq -c 'map(.answered)')" '[true,true,true]'
}

healthy_metrics() {
	local name label
	assert_eq "$(states)" 'active answering ibsa'
	assert_eq "$(gauge ibsa_sm_lid)" "$(lid sim0)"
	ibsa stats --prometheus >metrics
	grep -oE 'ibsa_[a-z_]+(\{[a-z]+="[a-z]+")?' /src/tools/ibsa/alerts/alerts.yml | sort -u | tr '{' ' ' >used
	assert test -s used
	while read -r name label; do assert grep -q "^$name{.*$label" metrics; done <used
}

pkey_table() {
	wire pkey sim1 3 0x02b4
	wire pkey sim1 4 0x8000
	assert_eq "$(says '.pkeys | map([.index, .pkey, .membership])' --pkeys)" '[[0,65535,"full"],[3,692,"limited"]]'
	assert_match "$(ibsa -C sim1 ports --pkeys)" 'sim1 +1 +3 +0x02b4 +limited$'
	wire pkey sim1 3 0
	wire pkey sim1 4 0
	settled
}

link_goes() {
	assert prints '' logged
	wire port sim1 --state down
	wait_for prints 'down silent ibsa' states
	assert_fails 'port is down.*cable' ibsa -C sim1 ports --ask
	assert_eq "$(ibsa --json ports --ask | jq -c 'map(.answered)')" '[true,null,true]'
	wire port sim1 --restore
	settled
	assert_eq "$(logged)" "no SA, since the port is not active
the SA at LID $(lid sim0) answers"
}

sa_goes() {
	dmesg -C
	opensm_kill
	assert_eq "$(says .contact)" '"answering"' "before anybody asks"
	for _ in 1 2; do
		refute ibsa -t 1000 --json ports --ask >asked 2>errors
		assert_eq "$(jq -c 'map([.answered, .contact]) | unique' asked)" '[[false,"silent"]]'
		assert_eq "$(grep -c 'did not answer (sim. port 1).*sminfo' errors)" 3
	done
	assert_eq "$(states)" 'active silent ibsa'
	assert_eq "$(logged)" "the SA at LID $(lid sim0) is silent"
}

sa_returns() {
	opensm_start
	assert_eq "$(says '[.answered, .contact]' --ask)" '[true,"answering"]'
	assert_eq "$(logged | grep -c 'answers$') $(logged | tail -n 1)" "1 the SA at LID $(lid sim0) answers"
}

lost_requests() {
	wire drop --from sim1
	assert_fails 'silent.*did not answer' ibsa -C sim1 -t 1000 ports --ask
	wire heal
	assert_eq "$(says .contact --ask)" '"answering"'
}

settled
wait_for_clients sim1
check "ports and stats say how old their knowledge is, and send nothing" looking_sends_nothing
check "ports --ask sends one request for each port" asks
check "the metrics of a healthy port, among them all that the alerts use" healthy_metrics
check "ports shows the P_Key table" pkey_table
check "a link that goes and returns shows in the metrics, and is logged once" link_goes
check "ports --ask finds a dead SA, which is logged once" sa_goes
check "and so is its return" sa_returns
check "ports --ask finds an SA that its requests do not reach" lost_requests
