#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: MODULES=samples
#
# The manual's examples, built as a ULP's author would build them.

. /lab/lib.sh

lines_with() { dmesg | grep -cF "$1"; }

# resolves MODULE TEXT: it logs the text for each of the three adapters.
resolves() {
	modprobe "$1"
	wait_for prints 3 lines_with "$2"
	rmmod "$1"
}

check "the example in C finds its path" resolves ibsa_sample_c "C: LID $(lid sim0), MTU 2048"
check "the example in Rust finds its path" resolves ibsa_sample_rust "Rust: Some(($(lid sim0), 0)), MTU Some(2048)"
