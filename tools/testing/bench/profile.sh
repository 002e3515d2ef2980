# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Says where the CPUs' time goes in work that involves the SA.

# Prints each thread, its process's name, and the nanoseconds that it has run.
run_times() {
	awk 'BEGIN {
		for (i = 1; i < ARGC; i++) {
			split(ARGV[i], part, "/")
			comm = "/proc/" part[3] "/comm"
			if ((getline <ARGV[i]) > 0 && (getline name <comm) > 0)
				print part[5], $1, name
			close(ARGV[i])
			close(comm)
		}
	}' /proc/[0-9]*/task/*/schedstat
}

# profile WORK ROUNDS CALLS COMMAND KEY=VALUE...: adds a line to PROFILE, with the nanoseconds for
# each call of the caller, the kernel's workers, OpenSM and the simulated fabric.
profile() {
	local round
	run_times >/tmp/before
	for ((round = 0; round < $2; round++)); do
		probe "$4" sim1 1 "n=$3" timeout=120000 "${@:5}" >/dev/null
	done
	run_times >/tmp/after
	awk -v work="$1" -v calls=$(($2 * $3)) -v caller=$$ -v OFS='\t' '
		NR == FNR { before[$1] = $2; next }
		{ ran = ($2 - before[$1]) / calls }
		$1 == caller { own += ran }
		$3 ~ /^(kworker|ksoftirqd|rcu)/ { workers += ran }
		$3 == "opensm" { sa += ran }
		$3 ~ /^(wire|ibsim)$/ { fabric += ran }
		END { print work, own, workers, sa, fabric }' /tmp/before /tmp/after >>"$PROFILE"
}
