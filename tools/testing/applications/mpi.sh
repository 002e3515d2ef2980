# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# An Open MPI job on the two hosts of `hosts_up`, over libfabric's verbs provider and so rdma_cm.

# The launcher has a network of its own, as on a cluster, so it needs no path.
mpi_up() {
	modprobe veth
	ip link add admin netns sim1 type veth peer name admin netns sim2
	ip -n sim1 address add 192.0.2.1/24 dev admin
	ip -n sim2 address add 192.0.2.2/24 dev admin
	ip -n sim1 link set admin up
	ip -n sim2 link set admin up
}

# mpi_job SECONDS: an all-to-all of 4 ranks, which fails if a word is wrong or the time runs out.
mpi_job() {
	local shell=/src/tools/testing/applications/remote-shell output
	# An emulated guest takes minutes to fill and pin libfabric's default buffers.
	output=$(FI_PROVIDER=verbs,ofi_rxm FI_VERBS_IFACE=ib FI_OFI_RXM_BUFFER_SIZE=2048 \
		FI_OFI_RXM_MSG_RX_SIZE=16 FI_OFI_RXM_MSG_TX_SIZE=16 HWLOC_PLUGINS_PATH=/nonexistent \
		$shell sim1 mpirun.openmpi --allow-run-as-root --timeout "$1" --host sim1:2,sim2:2 -n 4 --bind-to none \
		--prtemca plm_ssh_agent $shell --prtemca oob_tcp_if_include admin \
		--mca pml cm --mca mtl ofi --mca btl self --mca mpi_yield_when_idle 1 alltoall </dev/null) || return
	assert_eq "$output" "4 ranks, 0 wrong words"
}
