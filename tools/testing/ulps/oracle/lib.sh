# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Drives ibsa_oracle from a scenario.

modprobe ibsa_oracle

# oracle COMMAND DEVICE PORT ARGUMENT...: prints the outcome, and keeps it for `expect`.
oracle() {
	local run=/sys/module/ibsa_oracle/parameters/run
	echo "$*" >$run || fail "$*: $(<$run)"$'\n'"$(dmesg -t | tail -n 12)"
	read -r outcome <$run
	echo "$*: $outcome"
}

# expect KEY=REGEX...: each is in the last outcome.
expect() {
	local field
	for field; do
		assert_match " $outcome " " $field "
	done
}
