#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Runs in a guest that boots the clean Debian. Of the lab, it takes the virtual adapter and its daemon.

. /lab/lib.sh

lab=/run/lab/files

loads_the_packaged_module() {
	modprobe ibsa
	assert_match "$(modinfo -n ibsa)" /updates/dkms/
}

answers() {
	assert_eq "$(command -v ibsa)" /usr/bin/ibsa
	ibsa -C sim1 path "$(gid sim2)"
	assert_eq "$(ibsa -C sim1 --json path "$(gid sim2)" | jq .dlid)" "$(lid sim2)"
}

hears() { [[ $(dmesg) == *"heartbeat: LID $(lid "$1") is alive"* ]]; }

runs_a_rust_ulp() {
	insmod /opt/heartbeat/heartbeat.ko
	wait_for hears sim2
	rmmod heartbeat
}

leaves_nothing() {
	rmmod simhca ibsa
	assert_match "$(modinfo -n ib_ipoib)" /updates/ibsa-ulps/
	dpkg --purge ibsa-dkms ibsa-tools
	refute modinfo ibsa
	assert_eq "$(find /boot /etc /usr /var -name 'linux-headers-*' -prune -o -name '*ibsa*' ! -name 'libsa*' -print)" ''
}

check "there is no checkout" refute test -e /src
check "modprobe loads the module that DKMS built" loads_the_packaged_module
ln -s $lab/bin/wire /usr/local/bin
modprobe ib_umad
insmod "$lab/lib/modules/$(uname -r)/updates/simhca.ko"
wire start "$TOPOLOGY"
opensm_start
check "ibsa path answers through OpenSM" answers
check "the Rust ULP that was built against the package sends and receives" runs_a_rust_ulp
fabric_down
check "removing the packages leaves nothing behind" leaves_nothing
check "the kernel's own ULPs load in place of the rebuilt ones" modprobe -a ib_ipoib rdma_cm
