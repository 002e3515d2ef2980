#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: HOSTS=300 LMC=0
#
# `ibsa ping`, and the error counters in `why` and `trace`. `make soak` pings 2,048 hosts.

. /lab/lib.sh

hosts=$(grep -c ^Ca "$TOPOLOGY")
all="host[0-$((hosts - 1))]" last=host$((hosts - 1))
leaf=leaf$(($(grep -c '^Switch.*leaf' "$TOPOLOGY") - 2))

sa() { ibsa -C sim1 -t 60000 "$@"; }
sa_requests() { wire log --from sim1 | jq -s 'map(.tid) | unique | length'; }

one_peer() {
	assert_eq "$(sa --json ping -c 5 "$(gid sim2)" | jq -c '[.sent, .received, .rtt_us > 0, .dlid, .device]')" \
		"[5,5,true,$(lid sim2),\"sim1\"]"
	assert_eq "$(wire count --kind probe --from sim1 --to sim2)" 5
}

silent_peer() {
	local status=0
	trap 'wire heal' EXIT
	wire drop --kind probe --to sim2
	sa --json ping "$(gid sim2),nobody,$last" >objects 2>errors || status=$?
	assert_eq "$status $(jq -sc 'map([.sent, .received, .error != null])' objects)" '1 [[3,0,true],[0,0,true],[3,3,false]]'
	assert_eq "$(sa --json why "$(gid sim2)" | jq -c '[.cause, .unchecked]')" '["none",["ping"]]'
}

every_host() {
	local start
	wire clear
	start=${EPOCHREALTIME/./}
	sa ping "$all" >summary
	echo "$hosts hosts took $(((${EPOCHREALTIME/./} - start) / 1000)) ms and $(sa_requests) requests"
	assert_eq "$(<summary)" "$hosts answered on sim1 port 1: $all"
	assert test "$(sa_requests)" -le 50
}

lossy_link() {
	local start
	trap 'wire heal' EXIT
	wire damage "${leaf}[2]" 30
	wire clear
	start=${EPOCHREALTIME/./}
	sa ping "$all" >summary 2>errors || assert grep -q 'never answered' errors
	echo "with the lossy link: $(((${EPOCHREALTIME/./} - start) / 1000)) ms and $(sa_requests) requests"
	cat summary
	assert_match "$(<summary)" "lost some pings on sim1 port 1: host\[.*share the cable from .*\"$leaf\" port 2.*counted errors"
	assert_match "$(tail -n 1 summary)" spine1
	assert test "$(sa_requests)" -le 50
}

# perfquery_says LID PORT COUNTER
perfquery_says() { diag perfquery sim1 "$1" "$2" | sed -n "s/^$3:\.*//p"; }

# bad_cable PERCENT VERDICT: the verdict goes on to name the peer's cable.
bad_cable() {
	local cable
	cable=$(wire route sim1 "$(lid sim2)" | tail -n 1)
	trap 'wire heal' EXIT
	wire damage "$cable" "$1"
	assert_match "$(sa --json why "$(gid sim2)" | jq -r '.cause + ": " + .remedy')" \
		"^$2\"${cable%[*}\" port $(tr -dc 0-9 <<<"${cable#*[}")"
}

own_cable() {
	local cable lids
	# Names would take the table of all nodes, which may never arrive over that cable.
	lids=$(sa --json lookup 'host[2-60]' | jq -sr 'map(.base_lid) | join(",")')
	cable=$(wire route sim1 "$(lid sim2)" | sed -n 1p)
	trap 'wire heal' EXIT
	wire damage "$cable" 10
	sa ping "$lids" >summary || true
	assert_match "$(<summary)" "share the cable from .*\"${cable%[*}\" port 1.*counted errors"
}

counters_equal_perfquery() {
	local lid port symbol receive total=0
	while read -r lid port symbol receive; do
		assert_eq "$symbol $receive" "$(perfquery_says "$lid" "$port" SymbolErrorCounter) $(perfquery_says "$lid" "$port" PortRcvErrors)"
		total=$((total + receive))
	done < <(sa --json trace "$(gid sim2)" | jq -r '.hops[] | .from, .to | "\(.lid) \(.port) \(.counters | "\(.symbol_error) \(.port_rcv_errors)")"')
	assert test $total -gt 0
	assert_match "$(sa trace "$(gid sim2)")" 'has counted symbol_error [0-9]+, port_rcv_errors'
	assert_eq "$(sa --json why "$(gid sim2)" | jq -r .cause)" none "old errors"
}

saturated() {
	local remedy
	wire saturate "$(wire route sim1 "$(lid sim2)" | sed -n 2p)"
	remedy=$(sa --json why "$(gid sim2)" | jq -r 'select(.cause == "bad_link").remedy' | grep -o 'perfquery[^"]*') || true
	assert_match "$remedy" '^perfquery -R'
	$remedy -C sim1 >/dev/null
	assert_eq "$(sa --json why "$(gid sim2)" | jq -r .cause)" none
}

wait_for_clients sim1
check "a peer answers each ping" one_peer
check "a silent or unknown peer fails alone, and is no fault for why" silent_peer
check "all hosts cost the SA at most 50 requests" every_host
check "the summary names a lossy link between switches" lossy_link
check "why names a cable whose counters rise" bad_cable 20 'bad_link: reseat or replace the cable between .*'
check "why names a cable that loses every packet" bad_cable 100 'packet_loss: check the cable between '
check "ping names this host's own cable, which every route shares" own_cable
check "trace shows the counters that perfquery reads" counters_equal_perfquery
check "why names a saturated counter, and its remedy clears that" saturated
check "a list above the limit is refused" assert_fails 'more than 100000' sa ping 'a[1-4000000000]b[1-4000000000]'
