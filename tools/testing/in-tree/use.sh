#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Runs in a guest whose kernel was built with ibsa in its tree.

. /lab/lib.sh

is_the_kernels_own() {
	assert_match "$(modinfo -n ibsa)" /kernel/drivers/infiniband/core/ibsa.ko
	assert_eq "$(modinfo -F intree ibsa)" Y
}

resolves() { assert_eq "$(ibsa -C sim1 --json path "$(gid sim2)" | jq .dlid)" "$(lid sim2)"; }

hears() { [[ $(dmesg) == *"heartbeat: LID $(lid "$1") is alive"* ]]; }

runs_a_rust_ulp() {
	insmod /out/heartbeat/heartbeat.ko
	wait_for hears sim2
	rmmod heartbeat
}

check "modprobe loads the kernel's own module" is_the_kernels_own
check "it resolves a path through OpenSM" resolves
check "a Rust ULP sends and receives" runs_a_rust_ulp
kunit ibsa
dmesg -t >/out/ktap
check "with an adapter, KUnit skips no case" refute grep -q '# SKIP' /out/ktap
