#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: HOSTS=160 LMC=0
#
# The kernel's own SA client, with ibsa as its local service.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

PEER=$(gid sim2)
# As patient as the test, so that each request on the wire is a client's first.
PATIENT=timeout=600000

# stock LIKE KEY=VALUE...: asks the kernel's client for the path to sim2, with the mask of a ULP.
stock() { query kernel=1 "like=$1" "dgid=$PEER" service=7 $PATIENT "${@:2}"; }

ipoib() { query kernel=1 like=ipoib "dgid=$PEER" $PATIENT "$@"; }

asked() { transactions --from sim1 --attr path; }

clients() { mad_agents --from sim1 --attr path; }

# counts COUNTER AMOUNT COMMAND...: the command raises the counter by so much.
counts() {
	local before
	before=$(counter "$1")
	"${@:3}"
	wait_for -t 10 prints $((before + $2)) counter "$1"
}

server_is() { wait_for prints "$1" port_says local_service; }

same_record() {
	local theirs
	tune local_service N
	counts local_served 0 "$@"
	expect ok=1
	theirs=$(field record)
	tune local_service Y
	afresh
	counts local_served 1 "$@"
	expect ok=1 "record=$theirs"
	assert_eq "$(asked)" 1 requests
}

repeats_are_free() {
	afresh
	stock cm
	counts saved 100 stock cm n=100
	expect ok=100
	assert_eq "$(asked)" 1 requests
}

# is_declined OUTCOME KEY=VALUE...
is_declined() {
	afresh
	counts local_declined 1 query kernel=1 $PATIENT "${@:2}"
	expect "$1"
	assert_eq "$(asked)" 1 requests
}

no_path() {
	afresh
	stock cm dgid=fe80::bad
	expect error=-EINVAL
	is_declined error=-EINVAL like=cm dgid=fe80::bad
}

# Longer than the kernel waits for a service by default.
slow_sa() {
	afresh
	wire delay 3000 --to sim1 --attr path
	stock cm n=50
	expect ok=50
	assert_eq "$(asked) $(clients)" "1 1" "requests, and clients that sent them"
}

silent_sa() {
	afresh
	wire drop --from sim1
	counts local_served 0 stock cm timeout=200
	expect error=-ETIMEDOUT
	is_served sim2
	wire heal
	stock cm
	expect ok=1
	settled
}

burst() {
	afresh
	counts local_served 20000 stock cm n=20000
	expect ok=20000
	counts local_served 1 ipoib
}

# A small queue stands for a large burst.
full_queue() {
	afresh
	tune queue_limit 5
	wire hold --to sim1 --attr path
	probe query sim1 1 kernel=1 like=ipoib "dgid=$PEER" n=20 $PATIENT
	wait_for prints 2 clients
	wire release
	await results ok=20
}

# The kernel's client is the oracle, and sends a request for each.
becomes_a_table() {
	afresh
	probe parity sim1 1 like="$1" service=7 hosts=160 n=160 kernel=1 $PATIENT
	expect kernel=160 served=160 differing=0
	assert_eq "$(transactions --from sim1 --attr path --method get-table)" 1 tables
}

# listen DLID: starts a stand-in for ibacm.
listen() {
	/src/tools/testing/ulps/listener "$@" >/tmp/offers &
	listener=$!
	wait_for grep -q listening /tmp/offers
}

stop_listening() {
	kill "$listener"
	server_is ibsa
}

# The path is cached, so ibsa would be the quicker.
yields_to_a_later_listener() {
	stock cm
	listen 777
	stock cm
	expect dlid=777
	server_is other
	stop_listening
	counts local_served 1 stock cm
}

# reload [PARAMETER]
reload() { rmmod ibsa_probe ibsa && modprobe ibsa "$@" && modprobe ibsa_probe && settled; }

# A small socket stands for a large burst.
overrun() {
	local missed
	reload queue_limit=100
	stock cm
	stock cm n=300 together=1
	missed=$(counter local_missed)
	assert test "$missed" -gt 0
	expect ok=300 served=$((300 - missed))
	stock cm
	expect served=1
}

yields_to_an_earlier_listener() {
	listen 777
	reload
	server_is other
	is_the_listeners "dgid=$PEER" like=cm
	is_the_listeners "dlid=$(lid sim2)"
	stop_listening
}

is_the_listeners() { query kernel=1 "$@" && expect dlid=777; }

renamed() {
	rdma dev set sim1 name other
	probe query other 1 kernel=1 like=cm "dgid=$PEER"
	await results ok=1 served=1
	rdma dev set other name sim1
}

in_another_namespace() {
	rdma system set netns exclusive
	trap 'ip -all netns delete; wait_for rdma system set netns shared' EXIT
	ip netns add other
	rdma dev set sim2 netns other
	wait_for kernel_answers sim2
	await results served=0
	ip netns delete other
	wait_for is_served sim2
}

is_served() { kernel_answers "$1" && expect served=1; }

# After a port event, the kernel's client takes a moment to make its AH to the SM.
kernel_answers() { probe query "$1" 1 kernel=1 like=cm "dgid=$(gid sim0)" && await results pending=0 && expect ok=1; }

opa() {
	wire add opa --opa
	wait_for port_is active opa
	wait_for kernel_answers opa
	assert_eq "$(ibsa -C opa --json stats | jq '.[0].counters | [.local_served, .local_declined > 0]' -c)" '[0,true]'
	wire remove opa
}

# From here on, the SA's answers to sim1 have another DLID, and no event says so.
move_peer() { wire mangle --to sim1 --attr path --patch 96=0309; }

# ipoib_asks KEY=VALUE
ipoib_asks() {
	afresh
	ipoib "$1"
	ibsa -C sim1 cache prefetch --hold 10m
	move_peer
	ipoib "$1"
	expect dlid=777
}

# retry_asks LIKE KEY=VALUE
retry_asks() {
	afresh
	ibsa -C sim1 cache prefetch
	move_peer
	sleep 0.2
	stock "$@"
	expect "dlid=$(lid sim2)"
	stock "$@"
	expect dlid=777
}

retry_of_a_miss_asks() {
	afresh
	stock cm
	move_peer
	sleep 0.2
	stock cm
	expect dlid=777
}

held() {
	afresh
	ibsa -C sim1 cache prefetch --hold 10m
	tune path_lifetime_ms 100
	sleep 0.2
	wire clear
	stock cm n=3
	stock srp n=3
	stock cm n=3 kernel=0
	assert_eq "$(asked)" 0 requests
	"$@"
	stock cm
	assert_eq "$(asked)" 1 requests
}

port_event() {
	counts port_events 1 wire event sim1 reregister
	settled
	wait_for kernel_answers sim1
	wire clear
}

hold_ends() {
	afresh
	ibsa -C sim1 cache prefetch --hold 1s
	sleep 1.2
	wire clear
	stock cm
	assert_eq "$(asked)" 1 requests
}

prefetch_with_qos() {
	claim_qos sim1
	assert_match "$(ibsa -C sim1 cache prefetch 2>&1)" 'QoS is on.*no connection'
	assert_match "$(ibsa -C sim1 cache prefetch --hold 1m --pkey 0xffff --service-id 7 --qos-class 0 2>&1)" \
		'QoS is on.*only.*IPv4'
	wire clear
	stock cm
	assert_eq "$(asked)" 0 requests
	stock cm service=8
	assert_eq "$(asked)" 1 requests
}

tune local_service Y
tune twin_max_age_ms 600000
settled
check "ibsa ports says that ibsa serves" server_is ibsa
check "IPoIB gets the SA's record" same_record ipoib
check "so does SRP" same_record stock srp
check "so does the RDMA CM" same_record stock cm
check "a repeated query costs no request, and counts as saved" repeats_are_free
check "a query by LID is declined" is_declined ok=1 "dlid=$(lid sim2)" like=cm
check "so is one with another caller's mask" is_declined ok=1 "dgid=$PEER"
check "no path gives the kernel's error, and a retry costs one request" no_path
check "a slow SA is asked once, by one client" slow_sa
check "a silent SA gives the kernel's error, and another rail is still served" silent_sa
check "none of a burst of 20,000 is lost, and the service goes on" burst
check "what finds the queue full goes to the SA" full_queue
tune queue_limit 65536
check "a renamed adapter gets its path" renamed
check "one in another network namespace is declined" in_another_namespace
check "an Omni-Path port is declined" opa
check "a burst of the RDMA CM's to the whole subnet becomes a table, with the SA's records" becomes_a_table cm
check "so does one of IPoIB's" becomes_a_table ipoib
tune local_service Y
check "IPoIB gets nothing from before it asked" ipoib_asks kernel=1
check "nor through the twin" ipoib_asks kernel=0
tune twin_max_age_ms 100
check "the RDMA CM gets an old path once, and its retry the SA's answer" retry_asks cm
check "so does SRP" retry_asks srp
check "and so through the twin" retry_asks cm kernel=0
check "an attempt that missed the cache counts too" retry_of_a_miss_asks
check "a held path serves every connection until a flush" held ibsa -C sim1 cache flush
check "or until a port event" held port_event
check "or until its time is up" hold_ends
tune path_lifetime_ms 300000
tune twin_max_age_ms 600000
check "a listener that comes later gets every request" yields_to_a_later_listener
check "so does one that was there first" yields_to_an_earlier_listener
check "what overruns the socket goes to the SA and is counted, and the service goes on" overrun
tune queue_limit 65536
check "with QoS on, a prefetch serves what the command says" prefetch_with_qos
