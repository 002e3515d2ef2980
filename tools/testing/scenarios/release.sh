#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: RELEASE=f5554e8
# kernels: rust
#
# The samples, udping and the command of the last release, on today's module.

. /lab/lib.sh

OLD=/lab/release-$RELEASE
if [[ ! -e $OLD ]]; then
	skip "the programs of the release work" "the checkout lacks commit $RELEASE"
	exit
fi

old() { "$OLD/ibsa" -C sim1 --json "$@"; }
lines_with() { dmesg | grep -cF "$1"; }
peer=$(gid sim2)

# resolves MODULE TEXT: it logs the text for each of the three adapters.
resolves() {
	insmod "$OLD/$1.ko"
	wait_for prints 3 lines_with "$2"
	rmmod "$1"
}

datagrams() {
	local qpn
	insmod "$OLD/udping.ko"
	qpn=$(udping sim2 qpn)
	assert_eq "$(udping sim1 ping "$peer" "$qpn")" "echo from LID $(lid sim2), which saw LID $(lid sim1) and no GRH"
	assert test "$(udping sim1 ping-all "$peer" "$qpn" | sort -u | wc -l)" -ge 4
	udping sim1 join ff12::abc
	udping sim2 join ff12::abc
	assert_match "$(wait_for udping sim1 ping-group)" "echo from LID $(lid sim2),"
	rmmod udping
}

# shows JQ_FILTER EXPECTED ARGUMENT...: and today's command still prints each key of that answer.
shows() {
	old "${@:3}" >then.json
	ibsa -C sim1 --json "${@:3}" >now.json
	assert_eq "$(jq -r "$1" then.json)" "$2" "${*:3}"
	assert_eq "$(jq -sc 'map([paths | map(strings)] | unique) | .[0] - .[1]' then.json now.json)" '[]' "keys that went"
}

questions() {
	shows .dlid "$(lid sim2)" path "$peer"
	shows .grh true ah --grh "$peer"
	shows .port_guid "$(guid sim2)" lookup "$(lid sim2)"
	shows length 2 multipath --failover "$peer"
	shows '.hops[-1].to.lid' "$(lid sim2)" trace "$peer"
	shows '.nodes | length' 22 fabric
	shows .count 22 cache prefetch
	assert_fails 'no path' old path 4000
}

lists() {
	shows '.[0] | .contact + " " + .notices' 'answering off' ports
	shows '.[0].counters.replies > 0' true stats
	shows 'length >= 22' true cache
}

changes() {
	assert_eq "$(old alias add 0x0002c9aa00000001 | jq .sgid_index)" 1
	shows '.[0].gid' fe80::2:c9aa:0:1 alias
	old alias delete 0x0002c9aa00000001
	assert_eq "$(old mcast join ff12::9 --qkey 7 | jq .qkey)" 7
	shows '.[] | select(.held).mgid' ff12::9 mcast
	old mcast leave ff12::9
}

monitors() {
	old monitor -n 1 >events 2>ready &
	wait_for grep -q listening ready
	old cache flush "$peer"
	wait $!
	assert_eq "$(jq -r .event events)" invalidate
}

saved_fabric() {
	old fabric --cache fabric.cache
	assert_eq "$(ibsa --json lookup --load-cache fabric.cache "$peer" | jq .base_lid)" "$(lid sim2)"
}

parameters() {
	rmmod ibsa
	modprobe ibsa window=32 queue_limit=65536 cache_size=65536 path_lifetime_ms=300000 negative_lifetime_ms=2000 \
		stale_lifetime_ms=120000 twin_max_age_ms=5000 reply_limit_kb=32768 notices=Y
	assert_eq "$(lines_with 'unknown parameter')" 0
	wait_for shows '.[0].notices' subscribed ports
}

check "its example in C finds its path" resolves ibsa_sample_c "C: LID $(lid sim0), MTU 2048"
check "its example in Rust finds its path" resolves ibsa_sample_rust "Rust: Some(($(lid sim0), 0)), MTU Some(2048)"
check "its udping sends over paths, multipath and a group" datagrams
check "its command gets its answers" questions
check "its command reads the lists" lists
check "its command adds and removes aliases and memberships" changes
check "its command hears events" monitors
check "today's command opens a fabric that it saved" saved_fabric
check "its parameters load" parameters
