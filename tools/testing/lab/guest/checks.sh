# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Counted tests, assertions and waiting.

KMEMLEAK=/sys/kernel/debug/kmemleak

record_result() {
	printf '%-4s %s\n' "$1" "$2"
	echo "$1 $2" >>"$LAB_JOB/results"
}

check() {
	local check_rule=$1 check_status check_trap
	shift
	# On the left of `||` or in an `if`, the subshell would ignore `set -e`.
	check_trap=$(trap -p ERR)
	trap - ERR
	set +e
	(
		set -e
		eval "$check_trap"
		"$@"
	)
	check_status=$?
	set -e
	eval "$check_trap"
	if ((check_status)); then record_result FAIL "$check_rule"; else record_result ok "$check_rule"; fi
}

skip() { record_result skip "$1 ($2)"; }

has_udping() { modinfo udping &>/dev/null; }

# Like check, for a test that needs the sample ULP, which is in Rust.
check_with_udping() {
	if has_udping; then check "$@"; else skip "$1" "udping needs a kernel with Rust"; fi
}

kunit_filter() {
	local file=/sys/module/kunit/parameters/filter_glob
	[[ ! -e $file ]] || printf %s "$1" >$file
}

kunit() {
	local module line suite cases log
	for module; do
		[[ ! -e /sys/module/$module ]] || rmmod "$module"
		dmesg -C
		# Its tests run when it loads, if the filter lets them.
		kunit_filter '*'
		modprobe "$module"
		kunit_filter none
		log=$(dmesg -t) cases=0 suite=$module
		while IFS= read -r line; do
			if [[ $line =~ ^\ {4}#\ Subtest:\ (.*) ]]; then
				suite=${BASH_REMATCH[1]}
			elif [[ $line =~ ^\ {4}(not\ )?ok\ [0-9]+\ (-\ )?(.*) ]]; then
				cases=$((cases + 1))
				case $line in
				*'not ok '*) record_result FAIL "$suite: ${BASH_REMATCH[3]}" ;;
				*'# SKIP'*) record_result skip "$suite: ${BASH_REMATCH[3]}" ;;
				*) record_result ok "$suite: ${BASH_REMATCH[3]}" ;;
				esac
			elif [[ $line == 'not ok '* ]]; then
				echo "$log"
				record_result FAIL "$suite: the suite as a whole"
			fi
		done <<<"$log"
		((cases)) || record_result FAIL "$module ran no KUnit case"
	done
}

fail() {
	echo "failed: $*" >&2
	exit 1
}

assert() { "$@" || fail "$*"; }

refute() { if "$@"; then fail "succeeded: $*"; fi; }

assert_eq() { [[ $1 == "$2" ]] || fail "${3:+$3: }got '$1', expected '$2'"; }

assert_match() { [[ $1 =~ $2 ]] || fail "'$1' does not match '$2'"; }

assert_fails() {
	local assert_output
	if assert_output=$("${@:2}" 2>&1); then fail "succeeded: ${*:2}"; fi
	assert_match "$assert_output" "$1"
}

prints() {
	local prints_output
	prints_output=$("${@:2}") || return
	[[ $prints_output == "$1" ]] || { echo "got '$prints_output', expected '$1'" >&2 && return 1; }
}

# lacks TEXT COMMAND...: the command succeeds and prints something, but not that word or those words.
lacks() {
	local lacks_output
	lacks_output=$("${@:2}") || fail "${*:2}"
	[[ $lacks_output ]] || fail "no output from: ${*:2}"
	refute grep -Fw "$1" <<<"$lacks_output"
}

# Only the last attempt's complaint is shown. The subshell lets the command use assertions.
wait_for() {
	local wait_limit=120 wait_start=$SECONDS wait_errors
	[[ $1 != -t ]] || { wait_limit=$2 && shift 2; }
	{
		until wait_errors=$("$@" 2>&1 >&3); do
			((SECONDS - wait_start < wait_limit)) || fail "waited $wait_limit seconds for: $* ${wait_errors:+($wait_errors)}"
			# A slow guest needs its CPU for what is awaited: no program to sleep, and fewer polls later.
			read -rt "$((SECONDS - wait_start < 5 ? 0 : SECONDS - wait_start < 15 ? 1 : 3)).2" <>/run/lab/silence || true
		done
	} 3>&1
}

assert_no_leaks() {
	local leaks
	[[ -e $KMEMLEAK ]] || fail "kmemleak needs KERNEL=debug"
	# kmemleak reports an object that is 5 seconds old and that a second scan finds unchanged.
	sleep 5
	echo scan >$KMEMLEAK
	echo scan >$KMEMLEAK
	leaks=$(<$KMEMLEAK)
	[[ $leaks ]] || return 0
	echo clear >$KMEMLEAK
	fail "kmemleak: $leaks"
}
