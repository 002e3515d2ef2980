#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: KERNEL=debug CPUS=1 TOPOLOGY=tools/testing/lab/one-switch.topology
# kernels: any
#
# Adapters and modules go while queries are in flight. The scan that ends the boot finds leaks.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh
. /src/tools/testing/ulps/stock/lib.sh

removal_in_flight() {
	afresh
	wire drop --from sim1 --attr path
	probe query sim1 1 dlid=1 spread=1 n=500 timeout=600000
	wire remove sim1
	await results pending=0 failed=500 error=-ENODEV
}

# Each waits for the SA, and goes to the kernel's client when ibsa unloads. lockdep watches.
unloads_under_stock_queries() {
	modprobe stock_load
	stock_goes_on served 1
	wire hold --attr path
	ibsa cache flush
	wait_for prints true eval "ibsa --json ports | jq 'any(.waiting > 0)'"
	rmmod ibsa
	wire heal
	stock_goes_on asked 1
	rmmod stock_load
}

unloads_in_flight() {
	rmmod ibsa_probe ibsa
	modprobe ibsa notices=Y
	modprobe ibsa_probe
	wait_for prints subscribed port_says notices sim2
	wire drop --from sim2
	# Few enough to leave room in the window for unsubscribing.
	probe query sim2 1 dlid=1 spread=1 n=20 timeout=600000
	probe resolve sim2 1 dlid=1 && expect ret=-EINPROGRESS
	rmmod ibsa_probe
	# The adapter goes while ibsa waits for the SA to confirm that it has unsubscribed.
	wire clear
	rmmod ibsa &
	wait_for sent --from sim2 --attr inform-info
	wire remove sim2
	wait $!
}

settled
rmmod ibsa_probe
check "ibsa unloads while queries of the kernel's client wait" unloads_under_stock_queries
modprobe ibsa_probe
settled
check "removing the adapter ends each query once" removal_in_flight
check "ibsa unloads with queries in flight, while the adapter goes too" unloads_in_flight
