#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# rdma-core's own tests of rdma_cm and address handles, which are in /out/tests, with ibsa and
# without. Both ends of each connection are on sim1.

. /lab/lib.sh
. /src/tools/testing/verbs/lib.sh

# run_tests FILE: writes a line for each test, with its result.
run_tests() {
	on sim1 python3 /out/tests/run_tests.py --dev sim1 -v test_rdmacm test_addr &>"$1.log" || { cat "$1.log" && false; }
	sed -nE 's/^(test_\w+) .*/\1/p; s/.* \.\.\. (.*)/\1/p' <(sed -E 's/^(test_\w+ \S+) \.\.\./\1\n .../' "$1.log") |
		paste - - | tee "$1"
	assert grep -q 'test_rdmacm.*ok$' "$1"
	assert grep -q 'test_create_ah.*ok$' "$1"
}

# Python's multiprocessing needs it.
mkdir -p /dev/shm
hosts_up
check "the tests pass with ibsa, which serves their paths" served_by_ibsa run_tests loaded
rmmod ibsa
check "they pass without it" run_tests unloaded
check "each has the same result" cmp loaded unloaded
