#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: MODULES=tools/testing/rust-api/unload TOPOLOGY=tools/testing/lab/one-switch.topology
# kernels: rust

. /lab/lib.sh

drops_before_it_is_freed() {
	modprobe rdma_unload
	rmmod rdma_unload
	assert_eq "$(dmesg | grep -c 'rdma_unload: dropped')" 1
}

ends_what_is_left() {
	local adapters=(/sys/class/infiniband/*) line
	wire drop --attr path
	modprobe ibsa_unload
	rmmod ibsa_unload
	for line in 'query: Some(EINTR)' 'dropped the query' 'dropped the watch'; do
		assert_eq "$(dmesg | grep -cF "ibsa_unload: $line")" ${#adapters[@]} "$line"
	done
	wire heal
}

crossed_drops() { dmesg | grep -c 'ibsa_crossed: dropped'; }

callbacks_drop_each_other() {
	modprobe ibsa_crossed
	wait_for -t 30 prints 2 crossed_drops
	rmmod ibsa_crossed
}

check "the callbacks of two ports drop each other's handle" callbacks_drop_each_other
check "a query and a watch that a module forgets end before rmmod returns" ends_what_is_left
check "what a module lets go of in its exit is dropped before rmmod returns" drops_before_it_is_freed
