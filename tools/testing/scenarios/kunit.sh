#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: KERNEL=debug CPUS=1 TOPOLOGY=tools/testing/lab/one-switch.topology
# kernels: rust

. /lab/lib.sh

kunit ibsa
check "with an adapter, no case is skipped" lacks SKIP dmesg
