#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The window, the timeouts of calls that take several requests, and redirections.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

held() { wire log --to sim1 --attr path | jq -s "map(select(.fate == \"hold\").tid) | $1"; }

# width_after REPLIES: in a burst, how many requests are out once that many have been answered.
width_after() {
	(($1 == 0)) || wire delay 0 -n "$1" --to sim1 --attr path
	wire hold --to sim1 --attr path
	probe query sim1 1 dlid=1000 spread=1 n=$(($1 + 200)) timeout=30000
	wait_for prints true held 'length > (unique | length)'
	width=$(held 'unique | length')
	probe cancel sim1 1
	wire heal
	# What the window has learnt goes with the SM.
	wire event sim1 sm-change
	settled
	afresh
}

# width_is WIDTH REPLIES
width_is() {
	width_after "$2"
	assert_eq "$width" "$1"
}

# width_under FAULT: it begins once the window is wide.
width_under() {
	wire delay 0 -n 200 --from sim1 --attr path
	wire "$1" --percent 50 --from sim1 --attr path
	# After BUSY only a few requests a second get through.
	if [[ $1 == busy ]]; then width_after 380; else width_after 500; fi
	echo "width $width"
	# BUSY leaves only 4 places, and a request that pauses after one is not on the wire.
	[[ $1 == busy ]] || assert test "$width" -ge 4
}

# Each reply widens the window, so a run of luck can do so just before the look. One such look must be
# outvoted by two more.
narrows() {
	width_under "$1"
	((width > 64)) || return 0
	for _ in 1 2; do
		width_under "$1"
		assert test "$width" -le 64
	done
}

bounded() {
	tune window 8
	trap 'tune window 128' EXIT
	width_is 8 50
}

# Each reply comes in time, and all of them together do not.
multipath() {
	local hosts
	afresh
	mapfile -t hosts < <(ibsa -C sim1 --json fabric | jq -r '.nodes[].end_ports[].port_guid')
	tune window 1
	trap 'tune window 128' EXIT
	wire delay 700 --to sim1
	assert_fails timeout ibsa -C sim1 -t 2000 multipath --grh "${hosts[@]}"
	afresh
	wire delay 700 --to sim1
	assert_fails timeout ibsa -C sim1 -t 2500 multipath --grh "$(lid sim0)" "$(lid sim1)" "$(lid sim2)"
}

asked_again() { (($(transactions --from sim1 --attr mcmember "$@") >= 2)); }

# ib_core gives up on a join after a few seconds.
long_join() {
	afresh
	wire drop --from sim1 --attr mcmember
	assert_fails timeout ibsa -C sim1 -t 500 mcast join ff12::1 --qkey 1
	ibsa -C sim1 -t 60000 mcast join ff12::2 --qkey 1 &
	wait_for -t 50 asked_again --gid ff12::2
	wire heal
	wait $!
}

# redirected OUTCOME OPTION...
redirected() {
	afresh
	wire event sim1 sm-change
	settled
	wire redirect 999 --qpn 5 "${@:2}" --from sim1 --attr path
	query "dgid=$(gid sim2)" && expect "$1"
	assert_eq "$(wire log --from sim1 | jq -s 'map(select(.fate == "bad-qkey")) | length')" 0
}

settled
check "the window starts at 128, as the kernel client's" width_is 128 0
# A guest that stalls makes requests time out, and so can need another try.
check "it stays there while replies come" wait_for width_is 128 200
check "it narrows under loss" narrows drop
check "and under BUSY" narrows busy
check "the parameter bounds it" bounded
check "a timeout covers a whole multipath call" multipath
check "a join goes on for as long as its caller allows" long_join
check "a redirection to another QP is followed" redirected ok=1
check "one to a Q_Key that ib_mad cannot send with fails, and sends nothing" redirected error=-ELOOP --qkey 0x1234
