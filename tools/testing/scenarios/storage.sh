#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: HOSTS=4 TIMEOUT=1800
#
# The kernel's own storage ULPs, and IPoIB's connected mode, from one adapter to another, over
# paths from ibsa's local service.

. /lab/lib.sh
. /src/tools/testing/ulps/storage.sh

# has_fate FATE FILTER...: such an RC packet was sent.
has_fate() { [[ $(wire log --kind rc "${@:2}") == *"\"fate\":\"$1\""* ]]; }

# carried FROM TO BYTES: at least so many went that way over RC.
carried() {
	assert test "$(wire log --kind rc --from "$1" --to "$2" | jq -s 'map(select(.fate == "delivered").length) | add')" -ge "$3"
}

big_ping() { ip netns exec sim1 ping -q -c 1 -W 2 -M 'do' -s 60000 10.0.0.2 >/dev/null; }

is_too_large() { ! big_ping && has_fate bad-mtu; }

wrong_mtu() {
	wire mangle --patch 110=85 --to sim1 --attr path
	wait_for is_too_large
	wire heal
	ip -n sim1 link set ib down
	ip -n sim1 link set ib up
}

connected_mode() {
	wire clear
	wait_for big_ping
	carried sim1 sim2 60000
	carried sim2 sim1 60000
}

intact() {
	wire clear
	round_trip "$1" "${paths[$1]}"
	carried sim1 sim2 $((1 << 20))
	carried sim2 sim1 $((1 << 20))
}

on_a_bad_link() {
	wire clear
	wire mangle -n 1 --slid $(($(lid sim1) + 1)) --kind rc --from sim1
	wire drop -n 1 --kind rc --from sim2
	wire duplicate --percent 25 --kind rc
	start_round_trips
	await_round_trips
	wire heal
	assert has_fate bad-path
}

tune() { echo "$2" >"/sys/module/ibsa/parameters/$1"; }

# Prints how many of the kernel's queries on sim1 were served, and how many were not.
served() { ibsa -C sim1 --json stats | jq -r '.[0].counters | "\(.local_served) \(.local_declined + .local_missed)"'; }

# all_served SERVED OTHERS: since `served` printed that.
all_served() {
	local paths others
	read -r paths others < <(served)
	assert_eq "$others" "$2" "queries that went to the kernel's client"
	assert test $((paths - $1)) -ge "$(connections)" -a "$(connections)" -ge ${#KINDS[@]}
}

# However slow the guest, the queues connect while the path is young.
queues_share_a_request() {
	nvme_disconnect
	tune twin_max_age_ms 600000
	trap 'tune twin_max_age_ms 1000' EXIT
	ibsa -C sim1 cache flush >/dev/null
	wire clear
	nvme_connect nr_io_queues=2,nr_write_queues=2
	assert_eq "$(connections) $(requests_of nvme)" "5 1" "connections and requests"
}

# forge OFFSET=HEX COMMAND...: the command runs while the SA's next path is changed.
forge() {
	nvme_disconnect
	ibsa -C sim1 cache flush >/dev/null
	wire clear
	wire mangle -n 1 --patch "$1" --to sim1 --attr path
	"${@:2}"
	assert_eq "$(wire log --to sim1 --attr path | jq -s 'map(select(.forged)) | length')" 1 "forged replies"
}

connects() { round_trip nvme "$(nvme_connect)"; }

# The next attempt comes when the path is no longer young, as a ULP's own does.
forged_dlid() {
	forge "96=$(printf %04x "$(lid sim0)")" refute nvme_connect
	sleep 1
	connects
}

forged_pkey() {
	tune local_service N
	forge 106=8123 refute nvme_connect
	tune local_service Y
	connects
}

connects_with_a_grh() {
	local disk port
	disk=$(nvme_connect)
	for port in sim1 sim2; do wire mangle -n 1 --dgid fe80::bad --kind rc --from $port; done
	round_trip nvme "$disk"
	for port in sim1 sim2; do
		assert has_fate bad-dgid --from $port
		assert test "$(wire log --kind rc --from $port |
			jq -s 'map(select(.fate == "delivered" and .dgid).length) | add')" -ge $((1 << 20))
	done
}

through_a_failover() {
	opensm_standby sim2
	opensm_kill
	start_round_trips
	await_round_trips
	start_round_trips
	wait_for_sm sim2
	await_round_trips
	start_round_trips
	await_round_trips
	opensm_kill sim2
	opensm_start
}

# Only a ULP whose connection has failed asks for another.
all_reconnected() {
	local kind
	for kind in "${KINDS[@]}"; do assert test "$(connections_of "$kind")" -ge 1; done
}

# The lifetimes stand for a long time without an SM.
without_an_sm() {
	tune path_lifetime_ms 1000
	tune stale_lifetime_ms 1000
	opensm_kill
	trap 'wire heal && tune path_lifetime_ms 300000 && tune stale_lifetime_ms 120000 && opensm_start' EXIT
	wire drop --kind rc
	wire clear
	start_round_trips
	wait_for all_reconnected
	wire heal
	await_round_trips
}

# Each side has fetched the paths of the subnet, and neither has sent the other anything.
prefetched_without_an_sm() {
	local port
	for port in sim1 sim2; do ibsa -C $port cache flush && ibsa -C $port cache prefetch; done
	assert prints '' ip -n sim1 neighbour
	opensm_kill
	trap opensm_start EXIT
	wait_for -t 30 ip netns exec sim1 ping -q -c 1 -W 2 10.0.0.2
}

after_a_move() {
	wire clear
	move_the_target
	await_round_trips
	all_reconnected
}

after_a_cut() {
	cut_the_route
	route_around
	await_round_trips
	all_reconnected
	lacks "$cut" wire route sim1 "$(lid sim2)"
}

ipoib_connected_up sim1 10.0.0.1
ipoib_connected_up sim2 10.0.0.2
check "IPoIB reaches a prefetched peer for the first time without an SM" prefetched_without_an_sm
for port in sim1 sim2; do
	ibsa -C $port cache flush >/dev/null
	ip -n $port link set ib down
	ip -n $port link set ib up
done
check "a connection whose path has too large an MTU carries nothing" wrong_mtu
check "IPoIB's connected mode carries 60,000 bytes in one packet" connected_mode
rmmod ib_ipoib

read -ra before < <(served)
wire clear
all_storage_up
check "each connection's path came from ibsa" all_served "${before[@]}"
for kind in "${KINDS[@]}"; do
	check "$kind writes to the other adapter and reads back intact" intact "$kind"
done
check "lost and repeated packets, and one with the wrong path bits, change no data" on_a_bad_link
check "I/O goes on through an SM failover" through_a_failover
check "each reconnects after the target's LID moves, with no data lost" after_a_move
check "each reconnects after a link on the route is cut, with no data lost" after_a_cut
check "each reconnects while the SM is dead, with no data lost" without_an_sm
check "the queues of an NVMe controller cost one request" queues_share_a_request
check "a hop limit gives both directions a GRH, and a wrong DGID is lost in either" forge 103=02 connects_with_a_grh
check "a forged DLID fails a connection, and the next succeeds" forged_dlid
check "without the local service, so does a forged P_Key" forged_pkey
check "ibsa refuses that reply, and the first attempt succeeds" forge 106=8123 connects
