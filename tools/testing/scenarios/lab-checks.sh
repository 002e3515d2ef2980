#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: FABRIC=no
#
# The library's own checks must be able to fail.

. /lab/lib.sh

# verdict_is VERDICT COMMAND...: runs the command in a scenario with results of its own.
verdict_is() {
	rm -f /tmp/results
	LAB_JOB=/tmp bash -c ". /lab/lib.sh; $2" &>/dev/null
	assert_match "$(</tmp/results)" "^$1 "
}

check "a check that holds passes" verdict_is ok 'check rule assert_eq a a'
check "a check stops at its first failure" verdict_is FAIL 'f() { false; true; }; check rule f'
check "unequal values fail" verdict_is FAIL 'check rule assert_eq a "a*"'
check "a failure with another message fails" verdict_is FAIL 'check rule assert_fails other false'
check "a wait gives up" verdict_is FAIL 'check rule wait_for -t 1 prints a echo b'
check "a module without KUnit cases fails" verdict_is FAIL 'kunit dummy'
