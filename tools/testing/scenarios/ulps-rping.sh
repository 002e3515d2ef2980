#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: ULPS=ibsa FABRIC=no
#
# A RoCE connection through ib_cm and rdma_cm, rebuilt on ibsa.

. /lab/lib.sh

listens() { [[ $(rdma resource show cm_id) == *LISTEN* ]]; }

rping_works() {
	rping -s -a 192.0.2.2 -C 3 -V &
	wait_for listens
	assert_eq "$(rping -c -I 192.0.2.1 -a 192.0.2.2 -C 3 -V -v | grep -c '^ping data')" 3 pings
}

modprobe rdma_ucm
rxe_up
check "ib_cm and rdma_cm use ibsa" test -e /sys/module/ibsa/holders/ib_cm -a -e /sys/module/ibsa/holders/rdma_cm
check "rping connects and checks its data on rxe" rping_works
