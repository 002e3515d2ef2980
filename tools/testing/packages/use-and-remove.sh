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

reaches_its_peer() { ip netns exec sim1 ping -q -c 1 -W 2 10.0.0.2; }

serves_ipoib() {
	ipoib_up sim1 10.0.0.1
	ipoib_up sim2 10.0.0.2
	wait_for reaches_its_peer
	ibsa -C sim1 stats | grep -E '^local_served\s+[1-9]'
	ip -all netns delete
	rmmod ib_ipoib
}

hears() { [[ $(dmesg) == *"heartbeat: LID $(lid "$1") is alive"* ]]; }

runs_a_rust_ulp() {
	insmod /opt/heartbeat/heartbeat.ko
	wait_for hears sim2
	rmmod heartbeat
}

leaves_nothing() {
	rmmod simhca ibsa
	[[ ! -e /opt/heartbeat ]] || assert_match "$(modinfo -n ib_ipoib)" /updates/ibsa-ulps/
	dpkg --purge ibsa-dkms ibsa-tools
	refute modinfo ibsa
	assert_eq "$(find /boot /etc /usr /var -name 'linux-headers-*' -prune -o -name '*ibsa*' ! -name 'libsa*' -print)" ''
}

check "there is no checkout" refute test -e /src
check "modprobe loads the module that DKMS built" loads_the_packaged_module
modprobe ib_umad
insmod "$lab/lib/modules/$(uname -r)/updates/simhca.ko"
wire start "$TOPOLOGY"
opensm_start
check "ibsa path answers through OpenSM" answers
check "ibsa serves IPoIB" serves_ipoib
if [[ -e /opt/heartbeat ]]; then
	check "the Rust ULP that was built against the package sends and receives" runs_a_rust_ulp
fi
fabric_down
check "removing the packages leaves nothing behind" leaves_nothing
check "the kernel's own ULPs load afterwards" modprobe -a ib_ipoib rdma_cm
