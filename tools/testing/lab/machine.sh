# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
#
# What differs between the guests of the two architectures:
#   EMULATOR       QEMU, with the arguments for its board
#   EMULATED_CPU   the model, without KVM
#   BOARD_OPTIONS  for the kernel's command line
#   STRIP          the program that strips its modules
#   guest_root     prints the folder with its programs

# Nothing of the other architecture can run here, so the packages are only unpacked. The few
# results of their maintainer scripts that the lab needs are made by hand.
unpack_root() {
	local root=$1 packages=$2 state package apt
	state=$(mktemp -d)
	mkdir -p "$state"/{lists,archives}/partial
	apt=(-o Dir::State="$state" -o Dir::State::status=/dev/null -o Dir::Cache="$state" -o APT::Sandbox::User=root
		-o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Acquire::Retries=3)
	apt-get "${apt[@]}" update
	# shellcheck disable=SC2086 # A list of names.
	apt-get "${apt[@]}" install --yes --download-only --no-install-recommends '?essential' $packages
	rm -rf "${root:?}"/*
	for package in "$state"/archives/*.deb; do
		dpkg-deb --fsys-tarfile "$package" | tar -x -C "$root" --no-same-owner --keep-directory-symlink --exclude=./usr/share/{doc,locale}
	done
	cd "$root" || return
	mkdir -p src usr/lib/modules usr/local/bin var/log
	cp usr/share/base-passwd/passwd.master etc/passwd
	cp usr/share/base-passwd/group.master etc/group
	ln -s /run var/run
	ln -s mawk usr/bin/awk
	qemu-aarch64 -L . usr/sbin/ldconfig -r .
	GVBINDIR=$(echo "$root"/usr/lib/*/graphviz) qemu-aarch64 -L . usr/bin/dot -c
	rm -rf "$state"
}

if [[ ${IBSA_ARCH-} == arm64 ]]; then
	readonly EMULATOR=(qemu-system-aarch64 -machine 'virt,gic-version=3')
	# It has 16 KiB pages, and no pointer authentication, which is slow to emulate.
	readonly EMULATED_CPU=neoverse-n1
	readonly BOARD_OPTIONS=console=ttyAMA0
	readonly STRIP=aarch64-linux-gnu-strip

	guest_root() {
		local packages root
		packages=$(package_list /src/tools/testing/lab/guest.packages)
		root=/cache/guest-root-$(digest <<<"arm64 $packages")
		once "$root" "Unpacking Debian for the arm64 guest" unpack_root "$root" "$packages"
		echo "$root"
	}
else
	# Hot-plug tables take KASAN seconds to parse.
	readonly EMULATOR=(qemu-system-x86_64
		-global PIIX4_PM.acpi-root-pci-hotplug=off -global PIIX4_PM.acpi-pci-hotplug-with-bridge-support=off)
	readonly EMULATED_CPU=qemu64,+rdrand
	# A guest that shares its host's CPUs must not take a late tick for a broken clock.
	readonly BOARD_OPTIONS='console=ttyS0 no_timer_check tsc=reliable'
	readonly STRIP=strip

	guest_root() { echo /mnt; }
fi
