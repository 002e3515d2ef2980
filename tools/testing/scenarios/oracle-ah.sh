#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: KERNEL=debug CPUS=1 HOSTS=7
# kernels: any
#
# ibsa's AH functions against the kernel's, and against faults that SA clients have had.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

SOME='[1-9][0-9]*'
IB=0

# agrees DEVICE SEED KEY=REGEX...
agrees() {
	probe paths "$1" 1 20000 "$2"
	expect "refused=$SOME" leaked=0 "ib=$SOME" "opa=$SOME" "roce1=$SOME" "roce2=$SOME" "${@:3}"
	probe members "$1" 1 20000 "$2"
	expect "refused=$SOME" leaked=0 "ib=$SOME"
}

# The kernel's client learns of the SM in the background.
settled() { probe paths "$1" 1 100 0 && expect "masked_bits=$2"; }

agrees_without_an_sm() {
	wire port sim1 --sm-lid 0
	wait_for settled sim1 "$SOME" >/dev/null
	agrees sim1 6 added_grh=0 "masked_bits=$SOME"
	wire port sim1 --restore
}

# path DEVICE PORT HOP_LIMIT SGID [DEVICE PORT]
path() { probe path "$1" "$2" $IB "$3" 0x0113 "${@:4}"; }

hop_limits() {
	path sim1 1 0 "$(gid sim1)" && expect grh=0 create_ah=0 held=0
	path sim1 1 1 "$(gid sim1)" && expect grh=1 create_ah=0 held=1 leaked=0
	path sim1 1 255 "$(gid sim1)" && expect grh=1 create_ah=0 held=1 leaked=0
}

grh_required() {
	path grh 1 0 "$(gid grh)"
	expect grh=1 create_ah=0 held=1 leaked=0
	wire clear
	probe lids grh 1 4
	assert_eq "$(wire log --from grh --attr path | jq -sr 'map(.dgid) | unique[]')" fe80::200:0:0:2
}

finds_slot_3() {
	wire gid dual:1 3 0x77
	wait_for prints fe80:0000:0000:0000:0000:0000:0000:0077 gid dual:1 3
	path dual 1 1 fe80::77 && expect sgid_index=3 leaked=0
	probe member dual 1 $IB fe80::77 && expect sgid_index=3 held=1 leaked=0
}

refuses_foreign_sources() {
	local source
	for source in fe80::78 :: "$(gid dual:2)" "$(gid sim1)"; do
		path dual 1 1 "$source" && expect ret=-ENOENT held=0
		probe member dual 1 $IB "$source" && expect ret=-ENOENT held=0
	done
	path dual 1 1 "$(gid dual:1)" dual 2 && expect ret=-EINVAL held=0
	path dual 1 1 "$(gid dual:1)" sim1 1 && expect ret=-EINVAL held=0
}

has_path_bits() { path sim1 1 0 :: && expect "path_bits=$1"; }

path_bits() {
	has_path_bits 3
	wire port sim1 --lmc 0
	wait_for has_path_bits 0
	wire port sim1 --restore
}

refuses_bad_arguments() {
	local port
	for port in 0 2 255 257 4294967295; do
		path sim1 $port 1 "$(gid sim1)" && expect ret=-EINVAL held=0
		probe member sim1 $port $IB "$(gid sim1)" && expect ret=-EINVAL held=0
	done
	probe path sim1 1 4 1 1 "$(gid sim1)" && expect ret=-EINVAL held=0
	probe member sim1 1 9 "$(gid sim1)" && expect 'ret=-E(INVAL|NOENT)' held=0
}

# ib_core warns of a GID reference that is left.
removes_adapters() {
	local device
	for device in grh opa dual sim2; do wire remove $device; done
	rdma link delete rxe0
}

wire add grh --grh-required
wire add opa --opa
wire add dual --ports 2
wire fill-gids sim2
rxe_up
for device in sim1 sim2 grh opa; do wait_for settled $device 0 >/dev/null; done

check "equal to the kernel on an InfiniBand port" agrees sim1 1 added_grh=0 masked_bits=0
check "equal to the kernel with a full GID table" agrees sim2 2 added_grh=0 masked_bits=0
check "equal to the kernel on an OPA port" agrees opa 3 added_grh=0 masked_bits=0
check "equal but for the GRH on a port that requires one" agrees grh 4 "added_grh=$SOME" masked_bits=0
check "equal to the kernel on a RoCE port" agrees rxe0 5 added_grh=0 masked_bits=0
check "equal but for the path bits on a port without an SM" agrees_without_an_sm
check "hop limit 0 gives no GRH, and 1 and 255 give one" hop_limits
check "a port that requires a GRH can create its AH and reach the SA" grh_required
check "a source in slot 3 has index 3" finds_slot_3
check "a source that is absent or another port's is refused" refuses_foreign_sources
check "SLID 0x0113 has path bits 3 with LMC 2, and 0 with LMC 0" path_bits
check "an unknown port or type is refused" refuses_bad_arguments
check "the adapters can be removed afterwards" removes_adapters
