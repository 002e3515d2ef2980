# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The kernel's storage ULPs, with the initiator on one port and the target on another. Each function
# prints what the initiator can read and write, and the target keeps that in $STORAGE/KIND.

STORAGE=/run/storage
CONFIGFS=/sys/kernel/config
INITIATOR_IP=198.51.100.1 TARGET_IP=198.51.100.2

# undo COMMAND...: has `storage_down` run this, before what was recorded earlier.
undo() {
	[[ -d $STORAGE ]] || mkdir $STORAGE
	echo "${*@Q}" >>$STORAGE/undo
}

write_to() { echo "$2" >"$1"; }

storage_down() {
	local steps status=0 i
	[[ -e $STORAGE/undo ]] || return 0
	mapfile -t steps <$STORAGE/undo
	for ((i = ${#steps[@]} - 1; i >= 0; i--)); do
		eval "${steps[i]}" || status=1
	done
	rm -r $STORAGE
	return $status
}

# mount_once TYPE FOLDER [OPTIONS [SOURCE]]
mount_once() {
	! mountpoint -q "$2" || return 0
	busybox mount -t "$1" -o "${3:-rw}" "${4:-none}" "$2"
	undo busybox umount "$2"
}

# Makes objects in configfs, in this order.
configure() {
	local folder
	mount_once configfs $CONFIGFS
	mkdir "$@"
	for folder; do undo rmdir "$folder"; done
}

link_object() { ln -s "$1" "$2" && undo rm "$2"; }

# NVMe over Fabrics knows only the first network namespace, where rdma_cm would take the target's
# address for a local one and stay on one adapter. These rules send each address over the other's port.
ipoib_pair() {
	local near far priority
	if [[ -e $STORAGE/pair ]]; then
		assert_eq "$*" "$(<$STORAGE/pair)" "the ports that NVMe and NFS share"
		return
	fi
	modprobe ib_ipoib
	near=$(wait_for ipoib_interface "$1")
	far=$(wait_for ipoib_interface "$2")
	echo 1 | tee /proc/sys/net/ipv4/conf/{"$near","$far"}/arp_ignore >/dev/null
	ip -batch - <<-END
		address add $INITIATOR_IP/32 dev $near
		address add $TARGET_IP/32 dev $far
		link set $near up
		link set $far up
		route add $TARGET_IP dev $near src $INITIATOR_IP table 100
		route add $INITIATOR_IP dev $far src $TARGET_IP table 100
		rule add priority 10 iif $near table local
		rule add priority 11 iif $far table local
		rule add priority 12 table 100
		rule add priority 13 table local
		rule delete priority 0
	END
	for priority in 10 11 12 13; do undo ip rule delete priority $priority; done
	undo ip rule add priority 0 table local
	echo "$*" >$STORAGE/pair
	wait_for ping -q -c 1 -W 2 $TARGET_IP >/dev/null
}

# block_device GLOB: prints the node of the block device that has this folder in sysfs.
block_device() {
	local found
	found=$(compgen -G "$1") && found=/dev/${found##*/} && [[ -b $found ]] && echo "$found"
}

nvme_up() {
	local target=$CONFIGFS/nvmet/subsystems/lab port=$CONFIGFS/nvmet/ports/1
	modprobe -a nvmet_rdma nvme_rdma
	ipoib_pair "$1" "$2"
	truncate -s 16M $STORAGE/nvme
	configure $target $target/namespaces/1 $port
	echo 1 >$target/attr_allow_any_host
	echo $STORAGE/nvme >$target/namespaces/1/device_path
	echo 1 >$target/namespaces/1/buffered_io
	echo 1 >$target/namespaces/1/enable
	echo rdma >$port/addr_trtype
	echo ipv4 >$port/addr_adrfam
	echo $TARGET_IP >$port/addr_traddr
	echo 4420 >$port/addr_trsvcid
	link_object $target $port/subsystems/lab
	undo nvme_disconnect
	nvme_connect "${3-}"
}

nvme_connect() {
	echo "transport=rdma,traddr=$TARGET_IP,host_traddr=$INITIATOR_IP,trsvcid=4420,nqn=lab,reconnect_delay=1${1:+,$1}" \
		>/dev/nvme-fabrics || return
	wait_for block_device '/sys/class/nvme-subsystem/*/nvme*n1'
}

nvme_disconnect() {
	local file
	for file in /sys/class/nvme/*/delete_controller; do
		[[ ! -e $file ]] || echo 1 >"$file"
	done
}

srp_up() {
	local disk=$CONFIGFS/target/core/fileio_0/lab number=1 near far group id host
	[[ $1 != *[:/]* ]] || number=${1#*[:/]}
	near=$(gid "$1") far=$(gid "$2")
	near=${near//:/} far=${far//:/}
	group=$CONFIGFS/target/srpt/0x$far/tpgt_1
	modprobe -a target_core_file ib_srpt sd_mod
	# I/O waits for the connection to return.
	modprobe ib_srp reconnect_delay=1 fast_io_fail_tmo=off
	configure ${disk%/*} $disk
	echo "fd_dev_name=$STORAGE/srp,fd_dev_size=$((16 << 20))" >$disk/control
	echo 1 >$disk/enable
	configure $CONFIGFS/target/srpt "${group%/*}" "$group" "$group/lun/lun_0"
	link_object $disk "$group/lun/lun_0/disk"
	configure "$group/acls/0x0000000000000000${near:16}"{,/lun_0}
	link_object "$group/lun/lun_0" "$group/acls/0x0000000000000000${near:16}/lun_0/disk"
	echo 1 >"$group/enable"
	id=$(</sys/module/ib_srpt/parameters/srpt_service_guid) && id=${id#0x}
	echo "id_ext=$id,ioc_guid=$id,service_id=$id,dgid=$far,pkey=ffff${3:+,$3}" \
		>"/sys/class/infiniband_srp/srp-${1%[:/]*}-$number/add_target"
	host=$(compgen -G '/sys/class/srp_remote_ports/port-*')
	undo wait_for test ! -e "$host"
	undo write_to "$host/delete" 1
	wait_for block_device "$host/device/../target*/*/block/sd*"
}

# Needs open-iscsi, which PROGRAMS=tools/testing/applications has.
iser_up() {
	local disk=$CONFIGFS/target/core/fileio_1/lab name=iqn.2000-01.lab:disk group iscsi_node
	group=$CONFIGFS/target/iscsi/$name/tpgt_1 iscsi_node=(iscsiadm -m node -T "$name" -p "$TARGET_IP" -I iser)
	modprobe -a target_core_file ib_isert ib_iser sd_mod
	ipoib_pair "$1" "$2"
	configure ${disk%/*} $disk
	echo "fd_dev_name=$STORAGE/iser,fd_dev_size=$((16 << 20))" >$disk/control
	echo 1 >$disk/enable
	configure $CONFIGFS/target/iscsi "${group%/*}" "$group" "$group/lun/lun_0" "$group/np/$TARGET_IP:3260"
	link_object $disk "$group/lun/lun_0/disk"
	echo 1 >"$group/np/$TARGET_IP:3260/iser"
	echo 0 | tee "$group"/attrib/{authentication,demo_mode_write_protect} >/dev/null
	echo 1 | tee "$group"/{attrib/generate_node_acls,enable} >/dev/null
	mkdir -p /run/lock
	echo InitiatorName=iqn.2000-01.lab:initiator >/etc/iscsi/initiatorname.iscsi
	iscsid
	undo iscsiadm -k 0
	"${iscsi_node[@]}" -o new >/dev/null
	"${iscsi_node[@]}" --login >/dev/null
	undo "${iscsi_node[@]}" --logout
	wait_for block_device '/sys/class/iscsi_session/*/device/target*/*/block/sd*'
}

# Version 4 needs no daemon if the kernel's caches hold what mountd would answer.
nfs_up() {
	local control=/proc/fs/nfsd caches=/proc/net/rpc export=$STORAGE/export until=$((EPOCHSECONDS + 1000000))
	# A fixed fsid, any client port, and no subtree check.
	local flags=$((0x2000 | 0x2 | 0x400))
	modprobe -a nfsd nfsv4 rpcrdma
	ipoib_pair "$1" "$2"
	mkdir $export $STORAGE/mount
	truncate -s 16M $export/data
	ln $export/data $STORAGE/nfs
	mount_once nfsd $control
	echo -3 >$control/versions
	# No file opens before this has passed, and it cannot be shorter.
	echo 10 >$control/nfsv4gracetime
	echo 'rdma 20049' >$control/portlist
	echo 2 >$control/threads
	undo write_to $control/threads 0
	echo "nfsd $INITIATOR_IP $until lab" >$caches/auth.unix.ip/channel
	echo "lab $export $until $flags 65534 65534 0" >$caches/nfsd.export/channel
	printf '%s\n' "lab 1 \\x00000000 $until $export" >$caches/nfsd.fh/channel
	mount_once nfs4 $STORAGE/mount \
		"vers=4.2,proto=rdma,port=20049,addr=$TARGET_IP,clientaddr=$INITIATOR_IP${3:+,$3}" $TARGET_IP:/
	echo $STORAGE/mount/data
}

# round_trip KIND PATH: 1 MiB of new data is written past every cache, reaches the target and reads back.
round_trip() {
	local data=$STORAGE/$1.written
	head -c 1M /dev/urandom >"$data"
	dd if="$data" of="$2" bs=256K oflag=direct conv=notrunc status=none
	cmp -n 1M "$data" "$STORAGE/$1"
	dd if="$2" bs=256K count=4 iflag=direct status=none | cmp - "$data"
}
