# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Runs QEMU on a folder from image.sh, and judges its jobs.

# shellcheck source=tools/testing/lab/guest/findings.sh
. /src/tools/testing/lab/guest/findings.sh

# What a boot, a teardown and a leak scan may add to a job's own time limit, in seconds.
readonly GRACE=300

# qemu GUEST KERNEL_ARGUMENTS LIMIT [ARGUMENT...]: replaces the calling shell.
qemu() {
	# Emulation pays dearly for the CPU's mitigations, which guard nothing here.
	# An emulated CPU can run into a stale breakpoint while another patches the kernel, as a boot
	# does often. So the other CPUs start afterwards.
	# KUnit suites wait for a scenario to ask.
	exec timeout --foreground -k 5 "$3" "${EMULATOR[@]}" -nodefaults -no-user-config -display none -nic none \
		-no-reboot -m "$MEMORY" -smp "$CPUS" -kernel "$1/vmlinuz" -initrd "$1/initramfs" \
		-serial "file:$1/jobs/console" \
		-append "$BOARD_OPTIONS loglevel=5 panic=-1 oops=panic mitigations=off maxcpus=1 kunit.filter_glob=none $2" \
		"${@:4}"
}

# Inside some virtual machines /dev/kvm opens and then runs nothing, so only a boot can tell.
kvm_works() {
	local verdict
	[[ -w /dev/kvm && ${IBSA_ARCH-} != arm64 && $QEMU_ARGS != *-icount* ]] || return
	verdict=/cache/accelerator-$({ uname -a && grep -m1 ^flags /proc/cpuinfo; } | digest)
	{
		flock 9
		if [[ ! -s $verdict ]]; then
			say "Trying KVM"
			(qemu "$1" 'rdinit=/bin/busybox -- echo trial passed' 20 -accel kvm -cpu host) </dev/null &>/dev/null || true
			if grep -qs '^trial passed' "$1/jobs/console"; then echo kvm; else echo tcg; fi >&9
		fi
	} 9>>"$verdict"
	[[ $(<"$verdict") == kvm ]]
}

# start_guest GUEST run|scenarios|shell: replaces the calling shell with QEMU.
start_guest() {
	local guest=$1 mode=$2 arguments=() more
	share() { arguments+=(-virtfs "local,mount_tag=$1,path=$2,security_model=none,multidevs=remap,readonly=$3"); }
	share root "${ROOT:-$(guest_root)}" on
	share files "$guest/files" on
	share jobs "$guest/jobs" off
	[[ $ROOT ]] || share src /src on
	[[ -z $OUT ]] || share out "$OUT" off

	if kvm_works "$guest"; then
		arguments+=(-accel kvm -cpu host)
	else
		arguments+=(-accel tcg -cpu "$EMULATED_CPU")
	fi
	if [[ $mode == shell ]]; then
		arguments+=(-chardev 'stdio,id=shell,signal=off' -device virtio-serial -device 'virtconsole,chardev=shell')
	fi
	read -ra more <<<"$QEMU_ARGS"
	qemu "$guest" "LAB_MODE=$mode TERM=${TERM:-dumb}" 0 "${arguments[@]}" "${more[@]}"
}

# The guest writes a job's `status` when it is through with it, and `problem` if that was not clean.
# await_job JOB QEMU_PID SECONDS: succeeds if the guest can go on to another job.
await_job() {
	local job=$1 qemu=$2 deadline=$((EPOCHSECONDS + $3 + GRACE))
	while [[ ! -s $job/status ]] && kill -0 "$qemu" 2>/dev/null; do
		if ((EPOCHSECONDS > deadline)); then
			echo "the guest hangs" >>"$job/problem"
			kill "$qemu"
			break
		fi
		sleep 0.3
	done
	[[ -s $job/status || -s $job/problem ]] || echo "the guest ended early" >"$job/problem"
	[[ ! -s $job/problem ]]
}

# Prints why a job failed as a whole, if it did.
job_problem() {
	if [[ -s $1/problem ]]; then
		paste -sd ';' "$1/problem"
	elif [[ $(<"$1/status") != 0 ]]; then
		echo "the script ended with status $(<"$1/status")"
	fi
}

# Prints the kernel's messages that bear on a job's problem.
show_console() {
	local console=$1/../console
	[[ -s $1/problem && -s $console ]] || return 0
	echo "--- kernel log"
	if grep -qE "$FINDINGS" "$console"; then
		grep -m1 -B5 -A150 -E "$FINDINGS" "$console"
	else
		tail -n 40 "$console"
	fi | tr -d '\r'
}
