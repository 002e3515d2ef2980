# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Counts tests. A command that runs inside another adds to the outer one's tally, and leaves the
# conclusion to it.

if [[ ! -v LAB_TALLY ]]; then
	LAB_TALLY=$(mktemp)
	export LAB_TALLY
	readonly OWNS_TALLY=yes
fi

# record ok|FAIL|skip TEST
record() { printf '%-4s %s\n' "$1" "$2" | tee -a "$LAB_TALLY"; }

tally() { grep -c "^$1" "$LAB_TALLY" || true; }

conclude() {
	[[ -v OWNS_TALLY ]] || return 0
	echo
	grep -v '^ok' "$LAB_TALLY" || true
	echo "$(tally ok) passed, $(tally FAIL) failed"
	(($(tally ok) && !$(tally FAIL)))
}

# step TEST COMMAND...: counts a command as one test, and shows its output if it fails.
step() {
	local output
	if output=$("${@:2}" 2>&1); then
		record ok "$1"
	else
		echo "$output"
		record FAIL "$1"
	fi
}
