# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2153
#
# Puts together what a guest boots, in a folder of its own:
#   vmlinuz, initramfs
#   files/   read-only in the guest: lab/, bin/, lib/modules/, and layer/ for PROGRAMS
#   jobs/    read-write: the console's log, and for each job a folder with its input and output

readonly LAB=/src/tools/testing/lab
# shellcheck source=tools/testing/lab/machine.sh
. $LAB/machine.sh
# shellcheck source=tools/testing/lab/release.sh
. $LAB/release.sh
# shellcheck source=tools/testing/lab/programs.sh
. $LAB/programs.sh

# Debian has thousands of modules, and depmod runs for every guest. These and their dependencies stay.
readonly GUEST_MODULES='^kernel/(drivers/infiniband/(core|ulp|sw)/|lib/|crypto/)|rdma|/(veth|dummy|8021q|configfs|9p|9pnet_virtio|virtio_pci|overlay|nfsd|nfsv4|sd_mod|target_core_file)[.]ko'

# Unpacked on the host, where xz is not emulated.
unpack_modules() {
	local kernel=$1 to=$2 module
	cp "$kernel"/modules/modules.{order,builtin,builtin.modinfo} "$to"
	awk -F '[: ]+' -v wanted="$GUEST_MODULES" '$1 ~ wanted { for (i = 1; i <= NF; i++) if ($i && !seen[$i]++) print $i }' \
		"$kernel/modules/modules.dep" | while read -r module; do
		mkdir -p "$to/${module%/*}"
		xz -dcf "$kernel/modules/$module" >"$to/${module%.xz}"
	done
}

# add_modules BUILD_FOLDER TO
add_modules() {
	local object
	mkdir -p "$2"
	while read -r object; do
		# Linux 6.1 lists the modules, and later kernels their objects.
		object=${object%.*}.ko
		(cd "$1" && flock . "$STRIP" --strip-debug -o "$2/${object##*/}" "$object")
	done <"$1/modules.order"
}

add_tools() {
	CARGO_INCREMENTAL=1 cargo build --quiet --release --workspace --exclude simulation --bins --message-format=json-render-diagnostics |
		jq -r '.executable // empty' | xargs -r cp -t "$1"
}

# make_initramfs GUEST RELEASE: busybox and the modules that mount the root.
make_initramfs() {
	local root=$1/initramfs.d programs module count=0
	programs=$(guest_root)
	mkdir -p "$root"/{bin,modules}
	cp "$programs/usr/bin/busybox" "$root/bin"
	cp "$LAB/guest/mount-root" "$root/init"
	modprobe -d "$1/files" -S "$2" --show-depends -a virtio_pci 9pnet_virtio 9p overlay |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
		cp "$module" "$root/modules/$((count++)).ko"
	done
	(cd "$root" && find . | cpio --quiet -o -H newc) >"$1/initramfs"
}

# make_image GUEST [MODULE_FOLDER]...: builds what the boot options ask for.
make_image() {
	local guest=$1 kernel release unpacked modules module built folder
	shift
	kernel=$(/src/scripts/kernel "$KERNEL" "$SERIES")
	release=$(<"$kernel/release")
	unpacked=$kernel/guest-$(digest <<<"$GUEST_MODULES")
	once "$unpacked" "Unpacking the guest's modules" unpack_modules "$kernel" "$unpacked"

	say "Building the modules and tools for the $KERNEL $SERIES kernel"
	modules=$guest/files/lib/modules/$release
	mkdir -p "$modules" "$guest/files/bin"
	ln -s "$kernel/vmlinuz" "$guest"
	cp -r "$LAB/guest" "$guest/files/lab"
	cp "$LAB/topology" "$guest/files/lab"
	cp -rl "$unpacked/." "$modules"
	if [[ $OFA_DIR ]]; then
		# The kernel's own RDMA modules would not load on that ib_core.
		rm -r "$modules/kernel/drivers/infiniband"
		mkdir -p "$modules/updates"
		find "$OFA_DIR/" -name '*.ko' | while read -r module; do
			"$STRIP" --strip-debug -o "$modules/updates/${module##*/}" "$module"
		done
	fi
	built=$(/src/scripts/build "$KERNEL")
	add_modules "$built" "$modules/updates"
	if [[ $ULPS == ibsa ]]; then
		built=$(/src/scripts/build-ulps "$KERNEL")
		add_modules "$built" "$modules/updates"
	fi
	for folder; do
		built=$(mktemp -d)
		/src/scripts/build-module "$KERNEL" "$folder" "$built"
		add_modules "$built" "$modules/updates"
	done
	depmod -b "$guest/files" "$release"
	add_tools "$guest/files/bin"
	[[ -z $PROGRAMS ]] || add_programs "$PROGRAMS" "$guest/files"
	make_initramfs "$guest" "$release"
}

# make_job FOLDER: records the options that are set now, for the guest.
make_job() {
	local name
	mkdir -p "$1"
	touch "$1"/{output,results}
	[[ -z $SCRIPT ]] || install -m 755 "$SCRIPT" "$1/script"
	if [[ $TOPOLOGY ]]; then
		cp "$TOPOLOGY" "$1/topology"
	else
		"$LAB/topology" "$HOSTS" >"$1/topology"
	fi
	for name in KERNEL SERIES ULPS FABRIC LMC OPENSM_ARGS WIRE_ARGS IBSA_ARGS RELEASE TIMEOUT; do
		printf 'export %s=%q\n' $name "${!name}"
	done >"$1/options"
	[[ -z $VARIABLES ]] || echo "export $VARIABLES" >>"$1/options"
}

# Makes the folder $work, which goes at exit. It is on the cache's file system, for hard links.
make_work_folder() {
	local old
	mkdir -p /cache/guests
	# A run that was killed could not clean up, but its lock has gone.
	find /cache/guests -mindepth 1 -maxdepth 1 -mmin +1 | while read -r old; do
		flock -n "$old" rm -rf "$old" || true
	done
	work=$(mktemp -dp /cache/guests)
	exec 8<"$work"
	flock 8
	trap 'rm -rf "$work"' EXIT
}
