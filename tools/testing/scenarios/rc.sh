#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: KERNEL=debug CPUS=1 FABRIC=no MODULES=tools/testing/rc TOPOLOGY=tools/testing/lab/one-switch.topology
#
# The virtual adapter's reliable connections under KASAN, on wrong paths and with wrong keys.

. /lab/lib.sh

printf '%s\n' 'Default=0x7fff : ALL=full;' 'Other=0x0001 : ALL=full;' >partitions
OPENSM_ARGS='-P /tmp/partitions' fabric_up
kunit rc_test
