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

modprobe udping
peer=$(gid sim2)
qpn=$(udping sim2 qpn)
echo "Linux $(uname -r)"
show "The fabric" ibsa -C sim1 fabric
show "The local ports" ibsa ports
show "OpenSM's path record from sim1 to sim2" ibsa -C sim1 path "$peer"
show "The address handle attributes that it gives" ibsa -C sim1 ah --grh "$peer"
show "A datagram from the sample ULP" udping sim1 ping "$peer" "$qpn"
show "The same with a GRH" udping sim1 ping "$peer" "$qpn" grh
