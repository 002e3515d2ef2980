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

# stock LIKE KEY=VALUE...
stock() { connect "$1" $PATIENT "${@:2}"; }

asked() { transactions --from sim1 --attr path; }

clients() { mad_agents --from sim1 --attr path; }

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
	wire clear
	counts local_declined 1 stock cm dgid=fe80::bad
	expect error=-EINVAL
	assert_eq "$(asked)" 1 requests
}

slow_sa() {
	afresh
	wire delay 1000 --to sim1 --attr path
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
	counts local_served 1 stock ipoib
}

# A small queue stands for a large burst.
full_queue() {
	afresh
	tune queue_limit 5
	trap 'tune queue_limit 65536' EXIT
	wire hold --to sim1 --attr path
	probe query sim1 1 kernel=1 like=ipoib "dgid=$PEER" n=20 $PATIENT
	wait_for prints 2 clients
	wire release
	await results ok=20
}

# The kernel's client is the oracle, and sends a request for each. A narrow window stands for a
# large burst, most of which has to wait.
becomes_a_table() {
	tune window 2
	trap 'tune window 128' EXIT
	afresh
	wire delay 100 --to sim1 --attr path --method get-resp
	probe parity sim1 1 like="$1" service=7 hosts=160 n=160 kernel=1 $PATIENT
	expect kernel=160 served=160 differing=0
	assert_eq "$(transactions --from sim1 --attr path --method get-table)" 1 tables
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

after_a_killed_job() {
	afresh
	wire hold --to sim1 --attr path
	probe query sim1 1 kernel=1 like=cm dgid=fe80::bad n=500 $PATIENT
	probe cancel sim1 1
	wire heal
	stock cm
	expect ok=1 served=1
}

services_share_a_request() {
	local service
	afresh
	for service in 1 2 3 4; do stock cm service=$service; done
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

# However slow the guest, a path stays young. confirmation.sh has those that do not.
tune twin_max_age_ms 600000
settled
check "ibsa ports says that ibsa serves" server_is ibsa
check "IPoIB gets the SA's record" same_record stock ipoib
check "so does SRP" same_record stock srp
check "so does the RDMA CM" same_record stock cm
check "a repeated query costs no request, and counts as saved" repeats_are_free
check "with QoS off, one request serves every ServiceID" services_share_a_request
check "cancelled queries hold up no other" after_a_killed_job
check "a query by LID is declined" is_declined ok=1 "dlid=$(lid sim2)" like=cm
check "so is one with another caller's mask" is_declined ok=1 "dgid=$PEER"
check "no path gives the kernel's error, and a retry costs one request" no_path
check "a slow SA is asked once, by one client" slow_sa
check "a silent SA gives the kernel's error, and another rail is still served" silent_sa
check "none of a burst of 20,000 is lost, and the service goes on" burst
check "what finds the queue full goes to the SA" full_queue
check "a renamed adapter gets its path" renamed
check "one in another network namespace is declined" in_another_namespace
check "an Omni-Path port is declined" opa
check "a burst of the RDMA CM's to the whole subnet becomes a table, with the SA's records" becomes_a_table cm
check "so does one of IPoIB's" becomes_a_table ipoib
check "what overruns the socket goes to the SA and is counted, and the service goes on" overrun
tune queue_limit 65536
check "with QoS on, a prefetch serves what the command says" prefetch_with_qos
