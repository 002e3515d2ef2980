# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# For the scripts that run in the clean Debian. They set `release` first.

built=/var/lib/dkms/ibsa/kernel-${release:?}-$(uname -m)
export DEBIAN_FRONTEND=noninteractive

# With a terminal, a straggler of DKMS keeps /dev/pts from being unmounted.
install_packages() { apt-get -o Dpkg::Use-Pty=0 -y install "$@"; }

# says REGEX COMMAND...
says() {
	local output
	output=$("${@:2}" 2>&1) && { echo "succeeded: ${*:2}" && return 1; }
	[[ $output =~ $1 ]] || { echo "$output" && return 1; }
}

builds_a_c_ulp() {
	mkdir ulp
	echo 'obj-m := ulp.o' >ulp/Kbuild
	printf '%s\n' '#include <linux/module.h>' '#include <rdma/ibsa.h>' \
		'typeof(&ib_sa_path_rec_get) get = ibsa_path_rec_get;' \
		'MODULE_DESCRIPTION("Links against ibsa");' 'MODULE_LICENSE("GPL");' >ulp/ulp.c
	make -C "$built/devel" M="$PWD/ulp"
	echo "ok   a ULP in C builds against the packaged headers and symbols"
}
