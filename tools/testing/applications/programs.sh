#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# perftest, libfabric and Open MPI from one adapter to another, over paths from ibsa's local service.

. /lab/lib.sh
. /src/tools/testing/verbs/lib.sh
. /src/tools/testing/applications/mpi.sh

# The provider lacks the extended posting calls, which are perftest's default.
send_bandwidth() {
	local options=(-R -F --use_old_post_send -s 4096 -n 50)
	serve ib_send_bw -d sim2 "${options[@]}"
	wait_for listens
	on sim1 timeout 300 ib_send_bw -d sim1 "${options[@]}" $SERVER_IP
	server_succeeds
	assert test "$(delivered rc sim1 sim2)" -ge $((50 * 4096))
}

ping_pong() {
	local options=(-p verbs -e msg -c -S 4096 -I 10)
	serve fi_pingpong -d sim2 "${options[@]}"
	wait_for listens_on_tcp
	on sim1 timeout 300 fi_pingpong -d sim1 "${options[@]}" $SERVER_IP
	server_succeeds
}

second_start() {
	crosses rc $((4 * 8192)) mpi_job 300
	assert_eq "$(cm_requests)" 0 "path requests"
}

without_an_sm() {
	opensm_kill
	crosses rc $((4 * 8192)) mpi_job 300
}

hosts_up
mpi_up
check "ib_send_bw connects through rdma_cm" crosses rc 0 send_bandwidth
check "fi_pingpong checks its data on the verbs provider" crosses rc 40960 ping_pong
check "an Open MPI all-to-all of 4 ranks runs on two adapters" crosses rc $((4 * 8192)) mpi_job 300
check "its second start asks the SA for no path" second_start
check "it starts when the SM is dead" without_an_sm
