#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The twins' calling contract, and the engine under a lossy, busy or lying SA.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

peer=dgid=$(gid sim2)
answered() { expect "ok=${1:-1}" failed=0 "dlid=$(lid sim2)"; }

shares_one_request() {
	afresh
	wire hold --to sim1 --attr path
	probe query sim1 1 "$peer" n=10000 timeout=600000
	expect submitted=10000 pending=10000
	probe cancel sim1 1 every=10
	await results cancelled=1000 pending=9000
	wire release
	await results pending=0
	answered 9000
	assert_eq "$(wire log --from sim1 --attr path | jq -s 'map(.tid) | unique | length')" 1 "distinct requests"
}

ten_thousand_callbacks() {
	afresh
	tune twin_max_age_ms 600000
	query "$peer" n=10000 timeout=600000
	tune twin_max_age_ms 1000
	answered 10000
	assert_eq "$(wire log --from sim1 --attr path | jq -s 'map(.tid) | unique | length')" 1 "distinct requests"
}

late_cancel() {
	query "$peer" n=100
	probe cancel sim1 1
	answered 100
	expect cancelled=0
}

survives() {
	afresh
	wire "${@:2}" --from sim1 --attr path
	query "$peer" timeout=30000
	answered
	assert test "$(requests)" -ge "$1"
}

duplicates() {
	afresh
	wire duplicate --to sim1 --attr path
	wire reorder --to sim1 --attr path
	query "dlid=$(lid sim2)" n=3 spread=1
	expect ok=3
}

follows_a_redirection() {
	afresh
	wire redirect 999 -n 1 --from sim1 --attr path
	query "$peer"
	answered
	assert_eq "$(wire log --from sim1 --attr path | jq -s last.dlid)" 999
	wire heal
	wire event sim1 sm-change
	settled
}

times_out() {
	afresh
	wire drop --from sim1 --attr path
	query dlid=1 spread=1 "n=$1" "timeout=$2"
	expect "failed=$1" error=-ETIMEDOUT
}

refuses_when_full() {
	afresh
	wire drop --from sim1 --attr path
	tune queue_limit 50
	tune window 4
	probe query sim1 1 dlid=1 spread=1 n=60 timeout=600000
	tune queue_limit 65536
	expect submitted=50 refusal=-ENOBUFS
	wait_for prints 4 distinct_requests
	tune window 128
	probe cancel sim1 1
	await results cancelled=50
}

# Seven of eight places are stuck, so no batch of replies fills before their requests are repeated.
passes_lost_requests() {
	afresh
	wire drop -n 7 --from sim1 --attr path
	tune window 8
	query dlid=1 spread=1 n=11 timeout=600000
	tune window 128
	assert_eq "$(wire log --from sim1 --attr path | jq -s '.[:11] | map(.tid) | unique | length')" 11 "requests before a repeat"
}

distinct_requests() { wire log --from sim1 --attr path | jq -s 'map(.tid) | unique | length'; }

errno_for_each_status() {
	local pair
	for pair in 0x0100:ENOSR 0x0200:EBADR 0x0300:ENXIO 0x0400:E2BIG 0x0500:EADDRNOTAVAIL \
		0x0600:EDESTADDRREQ 0x0700:EACCES 0x0008:EOPNOTSUPP 0x7700:EREMOTEIO; do
		afresh
		wire answer --status "${pair%:*}" --from sim1 --attr path
		query "$peer"
		expect "error=-${pair#*:}"
	done
}

nothing_is_cached() { assert_eq "$(ibsa -C sim1 --json cache)" '[]'; }

# refuses ERRNO_REGEX CHANGE...
refuses() {
	afresh
	wire mangle "${@:2}" --to sim1 --attr path
	query "$peer" timeout=3000
	expect ok=0 "error=-($1)"
	nothing_is_cached
}

oversized() {
	tune reply_limit_kb 1
	refuses EMSGSIZE --resize 4096
	tune reply_limit_kb 32768
}

ignores_another_sender() {
	local before
	before=$(counter foreign)
	afresh
	wire mangle -n 1 --slid 777 --patch 96=0309 --to sim1 --attr path
	query "$peer"
	answered
	assert_eq "$(counter foreign)" $((before + 1))
}

other_prefix() {
	afresh
	wire mangle --patch 64=2001 --to sim1 --attr path
	query "$peer"
	expect ok=1 'dgid=2001:.*'
	query "$peer"
	assert_eq "$(requests) $(ibsa -C sim1 --json cache | jq length)" '1 1' "requests and entries"
}

sm_lids() {
	local bad
	for bad in 0 0xc000; do
		wire port sim1 --sm-lid $bad
		afresh
		query "$peer"
		expect refusal=-EAGAIN
		assert_eq "$(wire count --from sim1)" 0
	done
	wire port sim1 --sm-lid 0xbfff
	query "$peer" timeout=500
	assert_eq "$(wire log --from sim1 --attr path | jq -s last.dlid)" $((0xbfff))
	wire port sim1 --restore
}

bad_ports() {
	probe query sim1 2 "$peer" && expect refusal=-EINVAL
	probe resolve sim1 0 "$peer" && expect ret=-EINVAL
	cached dlid=0 && expect ret=-EINVAL
	cached "$peer" flags=0x4000 && expect ret=-EINVAL
	wire port sim1 --state down
	query "$peer" && expect error=-ENETDOWN
	resolve "$peer" && expect ret=-ENETDOWN
	cached "$peer" && expect ret=-ENETDOWN
	wire port sim1 --restore
}

# same COMMAND KEY=VALUE...: the twin and the kernel's function say the same.
same() {
	local ours
	probe "$1" sim1 1 "${@:2}"
	ours=$outcome
	probe "$1" sim1 1 "${@:2}" kernel=1
	assert_eq "$ours" "$outcome"
}

# No tool registers a service, so the wire turns a question into a Set.
services() {
	local id
	afresh
	"$1" services
	for id in 1 2 3; do
		wire mangle -n 1 --patch 3=02 --from sim1 --attr service
		probe services sim1 1 service=$id
	done
	"$1" services && expect count=3 name=probe
	"$1" services service=2 && expect count=1 id=0x2
}

twin_alone() { probe "$1" sim1 1 "${@:2}"; }

guids() { same guids "dlid=$(lid sim2)" && expect "guids=$(guid sim2 | cut -c3-).*"; }

opa_goes_to_the_kernel() {
	wire add opa --opa
	wait_for opa_answers
	assert_eq "$(ibsa -C opa --json stats | jq '.[0].counters.requests')" 0
	wire remove opa
}

opa_answers() {
	probe query opa 1 "$peer"
	await results pending=0
	answered
}

settled
check "10,000 queries for one destination cost one request and give 10,000 callbacks" ten_thousand_callbacks
check "cancelling some of 10,000 leaves the others alone" shares_one_request
check "a cancel that comes late does nothing" late_cancel
check "three lost requests cost no failure" survives 4 drop -n 3
check "BUSY twice costs no failure" survives 3 busy -n 2
check "repeated and reordered replies complete each query once" duplicates
check "a redirection is followed" follows_a_redirection
check "10,000 queries to a silent SA each time out once" times_out 10000 200
check "a timeout of zero completes each query once" times_out 500 0
check "the window bounds requests, and a full queue refuses at once" refuses_when_full
check "a reply does not wait for lost ones to fill its batch" wait_for passes_lost_requests
check "each status has its errno" errno_for_each_status
check "a truncated reply is refused" refuses 'EBADMSG|ETIMEDOUT' --truncate 80
check "a reply about another port is refused" refuses EBADMSG --patch 72=0123456789abcdef
check "a reply with another attribute is refused" refuses EBADMSG --patch 16=0011
check "a reply with DLID 0 is refused" refuses EBADMSG --patch 96=0000
check "an oversized reply is refused" oversized
check "a reply that is not from the SM is counted and changes nothing" ignores_another_sender
check "an answer under another prefix makes one entry" other_prefix
check "nothing goes to SM LID 0 or 0xc000, but to 0xbfff" sm_lids
check "an unknown port, a port that is down and bad destinations give an errno" bad_ports
if grep -qw ib_sa_service_rec_get /proc/kallsyms; then
	check "service records equal the kernel client's" services same
else
	check "service records come back, though the kernel's client has no call for them" services twin_alone
fi
check "GUID records equal the kernel client's" guids
check "an OPA port's queries go to the kernel's client" opa_goes_to_the_kernel
