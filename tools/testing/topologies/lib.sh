# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Brings up the fabrics of this folder, for a scenario with FABRIC=no.

TOPOLOGIES=/src/tools/testing/topologies

# The ring has sim0 to sim5, in subnet 1 of fec0::. Its router leads to subnet 2.
ring_up() {
	echo '0xfec0000000000002 *' >/tmp/routes
	export LMC=0 OPENSM_ARGS='-Q -R lash --subnet_prefix 0xfec0000000000001 --prefix_routes_file /tmp/routes'
	WIRE_ARGS=$(printf -- '--node host%d ' {0..5}) TOPOLOGY=$TOPOLOGIES/ring.topology fabric_up
}

# sim1 and sim2 are on one root, sim3 and sim4 on the other.
two_roots_up() {
	printf '%s\n' 0x500 0x600 >/tmp/roots
	export LMC=0 OPENSM_ARGS='-R updn -a /tmp/roots'
	WIRE_ARGS=$(printf -- '--node %s ' manager west0 west1 east0 east1) TOPOLOGY=$TOPOLOGIES/two-roots.topology fabric_up
}
