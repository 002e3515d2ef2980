# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Gives a guest programs that the sandbox lacks, from the folder that PROGRAMS names:
#   packages   Debian packages, which the guest lays over its root
#   Makefile   builds into $(OUT) with $(CC), against the packages in $(LAYER)

# The packages are only unpacked, so none of them starts or configures anything.
unpack_layer() {
	local layer=$1 packages=$2 state package apt
	state=$(mktemp -d)
	mkdir -p "$state"/{lists,archives}/partial
	apt=(-o Dir::State::Lists="$state/lists" -o Dir::Cache="$state" -o Debug::NoLocking=true
		-o APT::Sandbox::User=root -o Acquire::Retries=3)
	# The sandbox's list of installed packages says nothing of an arm64 guest.
	[[ ${IBSA_ARCH-} != arm64 ]] ||
		apt+=(-o Dir::State::status=/dev/null -o APT::Architecture=arm64 -o APT::Architectures=arm64)
	apt-get "${apt[@]}" update
	# shellcheck disable=SC2086 # A list of names.
	apt-get "${apt[@]}" install --yes --download-only --no-install-recommends $packages
	rm -rf "${layer:?}"/*
	for package in "$state"/archives/*.deb; do
		dpkg-deb --fsys-tarfile "$package" | tar -x -C "$layer" --no-same-owner --exclude=./usr/share/{doc,locale,man}
	done
	# A folder would hide the root's link of that name.
	[[ ! -e $layer/lib && ! -e $layer/bin && ! -e $layer/sbin ]] || die "a package has files outside /usr"
	rm -rf "$state"
}

# add_programs FOLDER FILES
add_programs() {
	local packages layer compiler=gcc
	packages=$(package_list "$1/packages")
	layer=/cache/layer-$({ echo "${IBSA_ARCH-} $packages" && cat /var/lib/dpkg/status; } | digest)
	once "$layer" "Unpacking $packages" unpack_layer "$layer" "$packages"
	cp -al "$layer" "$2/layer"
	[[ ${IBSA_ARCH-} != arm64 ]] || compiler=aarch64-linux-gnu-gcc
	[[ ! -e $1/Makefile ]] || make -s -C "$1" CC=$compiler LAYER="$layer" OUT="$2/bin"
}
