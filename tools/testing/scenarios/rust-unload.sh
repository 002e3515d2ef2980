#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: MODULES=tools/testing/rust-api/unload TOPOLOGY=tools/testing/lab/one-switch.topology

. /lab/lib.sh

drops_before_it_is_freed() {
	modprobe rdma_unload
	rmmod rdma_unload
	assert_eq "$(dmesg | grep -c 'rdma_unload: dropped')" 1
}

check "what a module lets go of in its exit is dropped before rmmod returns" drops_before_it_is_freed
