#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: FABRIC=no
#
# The library's own checks must be able to fail.

. /lab/lib.sh
. /lab/findings.sh

# verdict_is VERDICT COMMAND...: runs the command in a scenario with results of its own.
verdict_is() {
	rm -f /tmp/results
	LAB_JOB=/tmp bash -c ". /lab/lib.sh; $2" &>/dev/null
	assert_match "$(</tmp/results)" "^$1 "
}

findings() {
	local title
	for title in '[ BUG: Invalid wait context ]' 'WARNING: possible circular locking dependency detected' \
		'BUG: KASAN: slab-use-after-free in f+0x1/0x2' 'INFO: lockdep is turned off.'; do
		assert grep -qE "$FINDINGS" <<<"[   12.345678] $title"
	done
	refute grep -qE "$FINDINGS" <<<'[    0.100000] RCU lockdep checking is enabled.'
}

lockdep() {
	printf ' debug_locks: %29u\n' 0 >off
	printf ' debug_locks: %29u\n' 1 >on
	assert lockdep_is_off off
	refute lockdep_is_off on
	refute lockdep_is_off absent
}

check "a check that holds passes" verdict_is ok 'check rule assert_eq a a'
check "a check stops at its first failure" verdict_is FAIL 'f() { false; true; }; check rule f'
check "unequal values fail" verdict_is FAIL 'check rule assert_eq a "a*"'
check "a failure with another message fails" verdict_is FAIL 'check rule assert_fails other false'
check "a wait gives up" verdict_is FAIL 'check rule wait_for -t 1 prints a echo b'
check "a module without KUnit cases fails" verdict_is FAIL 'kunit dummy'
check "the titles of lockdep and KASAN are findings" findings
check "a lockdep that has turned itself off is noticed" lockdep
