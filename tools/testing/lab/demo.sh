#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# What `make demo` runs in the guest.

. /lab/lib.sh

# show TITLE COMMAND...
show() {
	printf '\n== %s\n$ %s\n' "$1" "${*:2}"
	"${@:2}"
}

peer=$(gid sim2)
echo "Linux $(uname -r)"
show "The fabric" ibsa -C sim1 fabric
show "The local ports" ibsa ports
show "OpenSM's path record from sim1 to sim2" ibsa -C sim1 path "$peer"
show "The address handle attributes that it gives" ibsa -C sim1 ah --grh "$peer"
if has_udping; then
	modprobe udping
	qpn=$(udping sim2 qpn)
	show "A datagram from the sample ULP" udping sim1 ping "$peer" "$qpn"
	show "The same with a GRH" udping sim1 ping "$peer" "$qpn" grh
else
	printf '\n== %s\n' "No datagram from the sample ULP, which needs a kernel with Rust"
fi

ping_peer() { ip netns exec sim1 ping -q -c 1 -W 2 10.0.0.2; }

resolve_route() {
	local route=/sys/module/cm_route/parameters/route
	nsenter --net=/run/netns/sim1 sh -c "echo 10.0.0.2 >$route"
	wait_for grep dlid $route
}

savings() { ibsa -C sim1 stats | grep -E '^(requests|local_|saved)'; }

modprobe cm_route
ipoib_up sim1 10.0.0.1
ipoib_up sim2 10.0.0.2
wait_for ping_peer >/dev/null
show "The kernel's own IPoIB, which gets its path from ibsa" ping_peer
show "A job's prolog" ibsa -C sim1 cache prefetch --hold 10m
show "The counters" savings
show "The kernel's own rdma_cm resolves a route" resolve_route
show "ibsa served that with no request" savings
