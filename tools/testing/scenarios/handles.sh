#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: TOPOLOGY=tools/testing/lab/one-switch.topology
#
# A callback that releases its own handle is the last, even when more news is at hand.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

# was_the_last CALLS: a query's callback comes behind whatever the worker had left to deliver.
was_the_last() {
	await heard "calls=[$1-9]"
	wait_for answers
	probe heard sim1 1 && expect "calls=$1" late=0
}

answers() { query "dlid=$(lid sim0)" && expect ok=1; }

# The answer is outdated as it arrives, and the queue is too full to ask again.
watch() {
	wire drop --from sim1 --gid fe80::dead
	wire hold --to sim1 --attr path
	probe query sim1 1 dgid=fe80::dead timeout=600000
	probe watch sim1 1 "dlid=$(lid sim2)"
	probe quit sim1 1
	wait_for sent --to sim1 --attr path
	ibsa -C sim1 cache flush
	tune queue_limit 1
	wire release
	await heard 'calls=[1-9]'
	tune queue_limit 65536
	was_the_last 1
}

# The membership is lost, and the attempt to join again fails at once.
membership() {
	probe join sim1 1 dgid=ff12:401b:ffff::ffff:ffff
	await heard calls=1 ret=0
	probe quit sim1 1
	wire port sim1 --state down
	await heard 'calls=[2-9]'
	wire port sim1 --restore
	was_the_last 2
}

subscription() {
	probe subscribe sim1 1 trap=65
	probe quit sim1 1
	wire clear
	wire notice sim1 65 fe80::2 --repeat 5
	wait_for prints 5 wire count --from sim1 --method report-resp
	was_the_last 1
}

settled
check "a watch that releases itself is not called again" watch
check "nor is a membership" membership
check "nor is a subscription" subscription
