# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# IP interfaces: IPoIB on the virtual adapters, and RoCE on the kernel's rxe.

# Prints the name of a port's IPoIB interface.
ipoib_interface() {
	local link address port_gid
	port_gid=$(gid "$1")
	for link in /sys/class/net/*; do
		address=$(<"$link/address")
		[[ ${address//:/} != *"${port_gid//:/}" ]] || { echo "${link##*/}" && return; }
	done
	return 1
}

ipoib_up() {
	local namespace=${1%[:/]*} link address
	modprobe ib_ipoib
	link=$(wait_for ipoib_interface "$1")
	ip netns add "$namespace"
	ip link set "$link" netns "$namespace" name ib
	{
		for address in "${@:2}"; do
			if [[ $address == *:* ]]; then
				[[ $address == */* ]] || address+=/64
				echo "address add $address dev ib nodad"
			else
				[[ $address == */* ]] || address+=/24
				echo "address add $address dev ib"
			fi
		done
		printf 'link set %s up\n' lo ib
	} | ip -n "$namespace" -batch -
	wait_for has_carrier -n "$namespace" link show ib
}

ipoib_connected_up() {
	ipoib_up "$@"
	ip -n "${1%[:/]*}" link set ib type ipoib mode connected
	ip -n "${1%[:/]*}" link set ib mtu 65520
}

has_carrier() { [[ $(ip "$@") == *LOWER_UP* ]]; }

rxe_up() {
	local i
	modprobe -a veth rdma_rxe
	ip link add veth0 type veth peer name veth1
	for i in 0 1; do
		# Both ends are in one namespace, so each sees packets from a local address.
		echo 1 >/proc/sys/net/ipv4/conf/veth$i/accept_local
		ip address add 192.0.2.$((i + 1))/24 dev veth$i
		ip link set veth$i up
		rdma link add rxe$i type rxe netdev veth$i
	done
	wait_for port_is active rxe0
	wait_for port_is active rxe1
}

# udping PORT COMMAND...: gives the sample ULP a command, and prints its answer.
udping() {
	local number=1
	[[ $1 != *[:/]* ]] || number=${1#*[:/]}
	{ echo "${1%[:/]*} $number ${*:2}" >&0 && cat; } <>/dev/udping
}
