# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The options of `make run`, which Documentation/lab.rst describes.

declare -Ar DEFAULTS=(
	[KERNEL]=stock [SERIES]=${IBSA_SERIES:-7.3} [ULPS]=stock [CPUS]=2 [MEMORY]=2048 [QEMU_ARGS]='' [OUT]='' [ROOT]=''
	[OFA_DIR]='' [PROGRAMS]=''
	[SCRIPT]='' [MODULES]='' [RELEASE]='' [FABRIC]=yes [LMC]=2 [TOPOLOGY]='' [HOSTS]=16
	[OPENSM_ARGS]='' [WIRE_ARGS]='' [IBSA_ARGS]='' [TIMEOUT]=900 [VARIABLES]=''
)

# Jobs that agree on these can share a boot.
# shellcheck disable=SC2034
readonly BOOT_OPTIONS=(KERNEL SERIES ULPS CPUS MEMORY QEMU_ARGS OUT ROOT OFA_DIR PROGRAMS)

# set_options [OPTION=VALUE]...: sets a variable for every option. The last value wins.
set_options() {
	local name option
	for name in "${!DEFAULTS[@]}"; do
		declare -gx "$name=${DEFAULTS[$name]}"
	done
	for option; do
		[[ $option == ?*=* && -v DEFAULTS[${option%%=*}] ]] || die "unknown option '$option'; see Documentation/lab.rst"
		declare -gx "$option"
	done

	expect_option KERNEL 'stock|stock-16k|debug|in-tree' "stock, stock-16k or debug"
	expect_option SERIES '[0-9]+\.[0-9]+' "a kernel series such as 7.3"
	expect_option ULPS 'stock|ibsa' "stock or ibsa"
	expect_option FABRIC 'yes|no' "yes or no"
	expect_option RELEASE '[0-9a-f]*' "a commit's hash"
	expect_option LMC '[0-7]' "0 to 7"
	for name in CPUS MEMORY HOSTS TIMEOUT; do
		expect_option $name '[1-9][0-9]*' "a positive number"
	done
	[[ -z $SCRIPT || -f $SCRIPT ]] || die "SCRIPT is not a file"
	[[ -z $TOPOLOGY || -f $TOPOLOGY ]] || die "TOPOLOGY is not a file"
	[[ -z $OFA_DIR || ${LONG_TERM_SUITES[$SERIES]-} ]] || die "OFA_DIR needs SERIES=6.12 or 6.1"
	[[ -z $OFA_DIR || -e $OFA_DIR/drivers/infiniband/core/ib_core.ko ]] || die "OFA_DIR holds no built ib_core.ko"
	export IBSA_SERIES=$SERIES
}

expect_option() { [[ ${!1} =~ ^($2)$ ]] || die "$1 is $3, not '${!1}'"; }
