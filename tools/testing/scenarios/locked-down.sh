#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# An SA that ignores some kinds of request, and its key.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

KEY=5ec2e7c0ffee1234 TRACING=/sys/kernel/tracing
peer=$(gid sim2)
mapfile -t hosts < <(ibsa -C sim1 --json fabric | jq -r '.nodes[] | select(.node_type == "adapter").end_ports[].port_guid')

# Prints how many requests of sim1 the SA has ignored, without their repeats.
ignored() { wire log --from sim1 | jq -s 'map(select(.fate == "drop").tid) | unique | length'; }

resolves() {
	afresh
	lock_down
	ibsa -C sim1 -t 20000 --json ah "${hosts[@]}" >handles
	assert_eq "$(jq -s 'map(select(.dlid > 0 and .stale == false)) | length' handles)" 16
	assert test "$(ignored)" -le 2
	wait_for -t 10 prints answering port_says contact
}

multipath() {
	assert_eq "$(ibsa -C sim1 -t 30000 --json multipath --max-paths 1 "${hosts[@]}" | jq 'map(select(.ah)) | length')" 16
	assert_eq "$(ibsa -C sim1 -t 30000 --json multipath --failover --from "$(guid sim1)" --from "$(guid sim0)" "${hosts[@]:4:2}" |
		jq 'map(select(.error == null)) | length')" 2
}

suspects_a_key() { wait_for -t 30 assert_fails 'may want a key.*sa_key' ibsa -C sim1 -t 1500 "$@"; }

names_the_key() {
	suspects_a_key lookup "$(lid sim2)"
	suspects_a_key trace "$peer"
	suspects_a_key fabric
	# The wire cannot tell a wildcard from the one path that a trace asks for.
	wire drop --from sim1 --method get-table
	suspects_a_key cache prefetch
	wait_for -t 10 prints answering port_says contact
}

# The key follows eight bytes of the RMPP header that are zero.
with_key() { wire count --from sim1 --gid "::${KEY:0:4}:${KEY:4:4}:${KEY:8:4}:${KEY:12}" "$@"; }

# OpenSM ignores a request with a key that is not its own.
wrong_key() {
	afresh
	echo 1 >$TRACING/events/ibsa/enable
	tune sa_key 0x$KEY
	wire event sim1 reregister
	resolve "dgid=$peer" && expect ret=0
	query "dgid=$peer" like=ipoib && expect ok=1
	wait_for -t 30 assert_fails sa_key ibsa -C sim1 -t 1500 lookup "$(lid sim0)"
	echo 0 >$TRACING/events/ibsa/enable
	assert test "$(with_key --attr node)" -ge 1
	assert_eq "$(with_key --attr path --method get)" 0
}

stays_secret() {
	assert_eq "$(stat -c %a /sys/module/ibsa/parameters/sa_key)" 600
	assert grep -q ibsa_request $TRACING/trace
	{ dmesg && cat $TRACING/trace && for list in ports stats cache; do ibsa -C sim1 --json $list; done; } >seen
	refute grep -iE "$KEY|$((0x$KEY))" seen
}

right_key() {
	tune sa_key 1
	assert_eq "$(ibsa -C sim1 --json lookup "$(lid sim0)" | jq -r .port_guid)" "$(guid sim0)"
	assert_eq "$(ibsa -C sim1 --json cache prefetch | jq .count)" 22
}

settled
check "resolves go on, and what the SA ignores is learnt once" resolves
check "multipath goes by PathRecords" multipath
check "lookup, prefetch, trace and fabric say that the SA may want a key" names_the_key
check "a wrong key holds up no path" wrong_key
check "the key is root's alone, and in no log, trace or dump" stays_secret
check "the right key takes effect at once" right_key
