# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Watches the kernel's own SA client, and stock_load's calls of it.

# stock_count served|asked|cancelled|failed
stock_count() { echo "$(<"/sys/module/stock_load/parameters/$1")"; }

has_counted() { (($(stock_count "$1") >= $2)); }

# stock_goes_on served|asked AMOUNT: waits for so many more paths from the service, or from the SA.
stock_goes_on() { wait_for -t 300 has_counted "$1" $(($(stock_count "$1") + $2)); }

# Prints where /proc/kcore has ib_core's wait for a local service, which no interface tells.
find_kernel_wait() {
	local address type offset start size
	address=0x$(grep -m 1 -F ' sa_local_svc_timeout_ms' /proc/kallsyms | cut -d ' ' -f 1)
	while read -r type offset start _ size _; do
		[[ $type == LOAD ]] || continue
		((address - start >= 0 && address - start < size)) || continue
		echo $((offset + address - start))
		return
	done < <(readelf -lW /proc/kcore)
	return 1
}

# kernel_wait OFFSET: prints it, in milliseconds.
kernel_wait() { echo $(($(dd if=/proc/kcore iflag=skip_bytes "skip=$1" bs=4 count=1 status=none | od -An -td4))); }
