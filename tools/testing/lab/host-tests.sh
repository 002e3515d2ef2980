# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Runs the tests of cargo, and counts each.

host_tests() {
	local log status=0 counts
	log=$(mktemp)
	cargo test --locked --workspace --no-fail-fast &>"$log" || status=$?
	sed -nE 's/^test (.*) \.\.\. ok$/ok   cargo: \1/p; s/^test (.*) \.\.\. FAILED$/FAIL cargo: \1/p
		s/^test (.*) \.\.\. ignored.*/skip cargo: \1/p' "$log" | tee -a "$LAB_TALLY" >"$log.results"
	counts=$(grep -c ^ok "$log.results") || status=1
	echo "     cargo: $counts tests passed"
	((status)) || return 0
	grep -v '\.\.\. ok$' "$log"
	grep ^FAIL "$log.results" || record FAIL "cargo test"
}
