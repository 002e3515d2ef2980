#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: MODULES=samples FABRIC=no TOPOLOGY=tools/testing/lab/one-switch.topology
# kernels: rust
#
# The manual's examples, built as a ULP's author would build them, and loaded as at boot.

. /lab/lib.sh

lines_with() { dmesg | grep -cF "$1"; }

# logs TEXT: once for each of the three adapters, or more.
logs() { wait_for -t 30 at_least 3 "$1"; }
at_least() { (($(lines_with "$2") >= $1)) || fail "$(dmesg | tail -n 20)"; }

c_finds() { logs "C: LID $(lid "$1"), MTU 2048"; }
rust_finds() { logs "Rust: Some(($(lid "$1"), 0)), MTU Some(2048)"; }
both_find() { c_finds "$1" && rust_finds "$1"; }

both_wait() {
	logs 'C: waiting for a subnet manager'
	logs 'Rust: waiting for a subnet manager'
}

all_are_alive() {
	local port
	for port in sim0 sim1 sim2; do
		logs "heartbeat: LID $(lid $port) is alive"
	done
}

modprobe -a ib_umad simhca
wire start "$TOPOLOGY"
modprobe -a ibsa_sample_c ibsa_sample_rust heartbeat
check "with no subnet manager, both examples say that they wait" both_wait
opensm_start
check "the example in C then finds its path" c_finds sim0
check "the example in Rust then finds its path" rust_finds sim0
check "the heartbeat then goes to its group, and every port replies" all_are_alive

rmmod ibsa_sample_c ibsa_sample_rust
dmesg -C
modprobe -a ibsa_sample_c ibsa_sample_rust
check "loaded on a running fabric, both find their paths" both_find sim0

opensm_kill
opensm_start -C sim1
check "both follow the subnet manager to another port" both_find sim1
check "an adapter can be removed under all three" wire remove sim2
