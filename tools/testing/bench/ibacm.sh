#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# What `make bench` runs to compare the kernel's client, ibacm and ibsa. Each has its defaults.
# A line of /out/ibacm.tsv is a work, a client and one sample or outcome.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh
. /src/tools/testing/verbs/lib.sh
. /src/tools/testing/applications/mpi.sh

CLIENTS=(kernel ibacm ibsa) ROUNDS=3 CONNECTIONS=1000

# note WORK VALUE...
note() {
	local value
	for value in "${@:2}"; do printf '%s\t%s\t%s\n' "$1" "$client" "$value"; done | tee -a /out/ibacm.tsv
}

# Leaves $client alone to answer, with the server's path in its cache.
take_turn() {
	tune local_service N
	[[ ! -e /run/ibacm.pid ]] || ibacm_end TERM
	case $client in
	ibacm) ibacm_start ;;
	ibsa) tune local_service Y && wait_for prints ibsa path_server ;;
	esac
	wait_for finds_the_server
}

finds_the_server() { prints "dlid $(lid sim2)" route_to_server; }

# Prints the microseconds of a query by the kernel's client with rdma_cm's mask, one at a time.
kernel_query() {
	probe time_queries sim1 1 n=320 timeout=120000 kernel=1 like=cm service=7 hosts=16 every=1 >/dev/null
	echo $(($(field ns) / 320 / 1000))
}

# Prints the route step's microseconds for each connection, in cmtime's two passes. That step comes
# before any queue pair, so cmtime is told to make none.
route_step() {
	serve cmtime -b $SERVER_IP -c $CONNECTIONS -m 0
	wait_for listens_on_tcp
	on sim1 timeout 300 cmtime -s $SERVER_IP -c $CONNECTIONS -m 0 | awk '/^resolve route/ { print $3 }'
	server_succeeds
}

# sample WORK COMMAND...
sample() {
	local values
	values=$("${@:2}")
	# shellcheck disable=SC2086 # A list of numbers.
	note "$1" ${values:?}
}

compare_times() {
	local round turn _
	for ((round = 0; round < ROUNDS; round++)); do
		for turn in 0 1 2; do
			client=${CLIENTS[(round + turn) % 3]}
			take_turn
			kernel_query >/dev/null
			for _ in {1..7}; do sample "a repeated kernel query, us" kernel_query; done
			wire clear
			sample "cmtime's route step, idle SA, us" route_step
			wire delay 300 --to sim1 --attr path
			sample "cmtime's route step, 300 ms SA, us" route_step
			wire heal
		done
	done
}

sa_has_no_path() { [[ -z $(diag saquery sim1 -p --sgid-to-dgid "$(gid sim1)-$1") ]]; }

# judge WORK RIGHT_ANSWER: notes what a program's first attempt gets.
judge() {
	local answer
	answer=$(route_to_server)
	case $answer in
	"$2") note "$1" right ;;
	"dlid $old_lid") note "$1" "the old path" ;;
	*) note "$1" "$answer" ;;
	esac
}

peer_has_gone() {
	local old_lid server_gid
	old_lid=$(lid sim2) server_gid=$(gid sim2)
	wire unlink sim2
	opensm_signal HUP
	wait_for sa_has_no_path "$server_gid"
	# A connection's path may be a second old.
	sleep 1
	judge "a peer that has gone" "no route"
	wire relink sim2
	opensm_signal HUP
	wait_for port_is active sim2
	wait_for finds_the_server
}

peer_has_moved() {
	local old_lid
	old_lid=$(lid sim2)
	move_lid sim2 $((old_lid == 400 ? 500 : 400))
	judge "a peer that has moved" "dlid $(lid sim2)"
}

job() {
	local outcome=runs
	mpi_job 300
	wire clear
	mpi_job 300
	note "the MPI job's second start, path requests" "$(cm_requests)"
	opensm_kill
	(mpi_job 90) &>/dev/null || outcome=fails
	note "the MPI job when the SM is dead" $outcome
	opensm_start
}

compare_faults() {
	mpi_up
	for client in "${CLIENTS[@]}"; do
		take_turn
		job
		take_turn
		peer_has_gone
		peer_has_moved
	done
}

hosts_up
[[ ,$PARTS != *,ibacm-times,* ]] || compare_times
[[ ,$PARTS != *,ibacm-faults,* ]] || compare_faults
