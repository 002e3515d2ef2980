#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: HOSTS=4 PROGRAMS=tools/testing/verbs
#
# Debian's librdmacm programs from one adapter to another, over paths from ibsa's local service.

. /lab/lib.sh
. /src/tools/testing/verbs/lib.sh

# exchanges PROGRAM: 5 messages of 1,000 bytes each way, for each of 4 connections.
exchanges() {
	serve "$1" -b $SERVER_IP -c 4 -C 5 -S 1000
	wait_for listens
	on sim1 timeout 120 "$1" -s $SERVER_IP -c 4 -C 5 -S 1000
	server_succeeds
}

# The sender waits 3 seconds for the SM to route the group, which a busy host can outlast.
sent_to_the_group() {
	on sim1 timeout 120 mckey -m 239.1.1.1 -b $CLIENT_IP -C 5 -S 1000 -s >/dev/null
	grep -q 'test complete' server.log
}

multicast() {
	serve stdbuf -oL mckey -m 239.1.1.1 -b $SERVER_IP -C 5 -S 1000
	wait_for grep -q joined server.log
	wait_for sent_to_the_group
	server_succeeds
}

hosts_up
check "rping checks its data over RDMA reads and writes" crosses rc 60000 rping_works
check "ucmatose makes four connections" crosses rc 20000 exchanges ucmatose
check "udaddy resolves datagram services, and is answered" crosses ud 20000 exchanges udaddy
check "mckey joins a group and receives from it" multicast
