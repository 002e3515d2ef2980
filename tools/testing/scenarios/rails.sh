#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: FABRIC=no
#
# A host with two rails, of which the first leads only to a subnet inside the box, and a job's prolog.

. /lab/lib.sh

SLURM=/src/tools/ibsa/slurm

cached() { ibsa --json ports | jq -c 'map(.cached)'; }

finds_the_peer() {
	assert_eq "$(ibsa --json why peer1 | jq -c '[.cause, .device, .other_rails[].cause]')" '["none","sim1","unknown_destination"]'
	assert_eq "$(ibsa --json ping 'peer[1-2]' | jq -sc 'map([.device, .received])')" '[["sim1",3],["sim1",3]]'
	assert_fails 'never answered' ibsa -C sim0 ping peer1
}

prefetches() {
	assert_eq "$(ibsa cache prefetch)" $'Paths cached: 2 (sim0 port 1)\nPaths cached: 6 (sim1 port 1)'
	ibsa cache flush
	assert_eq "$(ibsa --json cache prefetch peer1 | jq .count) $(cached)" '1 [0,1]'
	assert_fails 'nobody: the SA shows no node.*no path was cached' ibsa cache prefetch nobody
}

prolog() {
	ibsa cache flush
	SLURM_JOB_NUM_NODES=33 SLURM_JOB_NODELIST='peer[1-33]' $SLURM/prolog
	assert_eq "$(cached)" '[0,0]' "a large job"
	SLURM_JOB_NUM_NODES=2 SLURM_JOB_NODELIST='peer[1-2]' $SLURM/prolog
	assert_eq "$(ibsa --json cache | jq -c 'map(.hold_s | . > 500 and . <= 601)')" '[true,true]'
	assert_eq "$(ibsa --json ports | jq -c 'map(.hold_s > 500)')" '[false,true]'
	assert_match "$(ibsa ports) $(ibsa cache)" 'HOLD.* [0-9]+ s.*HOLD.* [0-9]+ s'
	assert_match "$(ibsa stats --prometheus)" 'ibsa_hold_remaining_seconds\{device="sim1",port="1"\} [56][0-9][0-9]'
	ibsa cache flush
	assert_eq "$(ibsa --json ports | jq -c 'map(.hold_s)')" '[null,null]'
}

server() { ibsa -C sim1 --json ports | jq -r '.[0].local_service'; }

useless() {
	python3 -IS -c 'import socket, time; s = socket.socket(16, 3, 20); s.bind((0, 4)); time.sleep(600)' &
	trap 'kill $!' EXIT
	wait_for prints other server
	assert_fails 'no connection will use.*ibacm' ibsa cache prefetch --hold 10m
	# A prolog that fails would drain the node, for the lack of a mere optimisation.
	SERVERS=peer1 $SLURM/prolog 2>errors
	assert grep -q ibacm errors
}

tcp_ports() {
	printf '%s\n' qos-ulps 'default : 0' 'any, service-id 0x1061144 : 3' end-qos-ulps >qos
	printf '%s\n' 'Default=0x7fff : ALL=full;' 'Blue=0x10 : ALL=full;' >partitions
	opensm_restart -C sim1 -Q -Y "$PWD/qos" -P "$PWD/partitions"
	wait_for prints ibsa server
	wait_for prints true sh -c 'ibsa -C sim1 --json ports --ask | jq .[0].sa_qos'
	ibsa cache flush
	assert_fails 'a hold needs --tcp-port' ibsa -C sim1 cache prefetch --hold 1m
	ibsa cache flush
	ibsa -C sim1 cache prefetch --hold 1m --tcp-port 4420,987 peer1
	assert_eq "$(ibsa -C sim1 --json cache | jq -c 'map([.for_service, .for_pkey, .for_class, .sl]) | sort')" \
		'[["0x00000000010603db",65535,0,0],["0x0000000001061144",65535,0,3]]'
}

# OpenSM would log errors for a table in that partition, so each peer is asked for.
long_list() {
	ibsa cache flush
	ibsa -C sim1 cache prefetch --hold 1m --pkey 0x10 --tcp-port 4420 "$(printf 'peer1,%.0s' {1..32})peer2"
	assert_eq "$(ibsa -C sim1 --json cache | jq -c 'map(.pkey % 32768)')" '[16,16]'
}

# The peer's second adapter is cabled to the same switch.
two_adapters() {
	assert_eq "$(ibsa --json ping gpu | jq -sc '[(map(.dlid) | unique | length), map(.received)]')" '[2,[3,3]]'
	ibsa cache flush
	assert_eq "$(ibsa --json cache prefetch gpu | jq .count)" 2
	trap 'wire heal' EXIT
	wire damage 'leaf[5]' 30
	assert_match "$(ibsa --json why gpu | jq -c '[.cause, .steps[4].text, .other_rails[0]]')" \
		'"bad_link".*gpu mlx5_1.*"peer":"gpu mlx5_0","cause":"none"'
}

rail_down() {
	wire unlink sim1
	wait_for port_is down sim1
	assert_eq "$(ibsa --json why peer1 | jq -c '[.cause, .device, .other_rails[].cause]')" '["port_down","sim1","unknown_destination"]'
}

health_check() {
	$SLURM/health-check peer1 peer2
	trap 'wire heal' EXIT
	wire damage 'leaf[2]' 30
	assert_fails 'peer1: .*(a port counts errors|packets are lost)' $SLURM/health-check peer1
	wire heal
	opensm_kill sim1
	assert_fails 'sim1 port 1' $SLURM/health-check
}

printf '%s\n' 'Switch 2 "inside"' '[1] "manager"[1]' '' 'Ca 1 "manager"' '' 'Switch 5 "leaf"' '[1] "me"[1]' \
	'[2] "peer1"[1]' '[3] "peer2"[1]' '[4] "a"[1]' '[5] "b"[1]' '' 'Ca 1 "me"' '' 'Ca 1 "peer1"' '' 'Ca 1 "peer2"' '' \
	'Ca 1 "a" # "gpu mlx5_0"' '' 'Ca 1 "b" # "gpu mlx5_1"' >box.topology
LMC=0 WIRE_ARGS='--node manager --node me' TOPOLOGY=$PWD/box.topology fabric_up
LMC=0 opensm_start -C sim1
modprobe ibsa
check "why and ping find the peer on the second rail, and name that" finds_the_peer
check "prefetch fills every rail, or takes destinations, and fails if it cached nothing" prefetches
check "ping, why and prefetch take each adapter of a host" two_adapters
check "the prolog holds a job's paths, and every output shows the hold" prolog
check "behind another listener prefetch fails, and the prolog says so" useless
check "with QoS on, --tcp-port caches what rdma_cm asks for" tcp_ports
check "and a long list is cached in its own partition" long_list
check "the health check fails for a bad cable and for a dead SM" health_check
check "why names the rail that is down, when no other finds the peer" rail_down
