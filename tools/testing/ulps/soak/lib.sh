# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Drives ibsa_soak, a stock ULP on the local service, and the fabric under them.

. /src/tools/testing/ulps/stock/lib.sh

SOAK=/sys/module/ibsa_soak/parameters
OUTCOMES=$SOAK/outcomes

start_calls() { modprobe ibsa_soak "burst=${BURST:-256}"; }

# calls_made [FILE]: prints how many outcomes there have been.
calls_made() { awk '{ all += $3 } END { print all + 0 }' "${1:-$OUTCOMES}"; }

# at_least NUMBER COMMAND...
at_least() { assert test "$("${@:2}")" -ge "$1"; }

# Each of the 19 counted calls has had an answer. The lab registers no service, and a subscription
# needs a notice.
every_call_works() {
	wire notice "sim$((RANDOM % 3))" $((64 + RANDOM % 4)) fe80::1
	assert_eq "$(grep -cE ' ok |^service_rec_get -ENODATA ' $OUTCOMES)" 19 "calls that worked of"$'\n'"$(<$OUTCOMES)"
}

# Whatever went before, the standing watches and memberships and every call work again.
recovers() {
	echo >$OUTCOMES
	wait_for -t 300 prints 0 cat $SOAK/unsettled
	wait_for -t 300 every_call_works
}

# IPoIB joins two namespaces, sim1 and sim2, and pings until its interface goes.
start_traffic() {
	local i
	for i in 1 2; do
		[[ ! -e /run/netns/sim$i ]] || continue
		ipoib_up sim$i 10.0.0.$i
		(ip netns exec sim$i ping -q -i 1 10.0.0.$((3 - i)) &>/dev/null &)
	done
}

stop_traffic() {
	ip netns pids "$1" | xargs -r kill
	ip netns delete "$1"
}

pings() { wait_for ip netns exec sim1 ping -q -c 1 -W 2 10.0.0.2 >/dev/null; }

keep_outcomes() { cat $OUTCOMES >>/tmp/outcomes; }

# The stock kernel's IPoIB has connected mode, and so needs ib_cm.
unload_modules() {
	rmmod ibsa_soak ib_ipoib
	[[ ! -e /sys/module/ib_cm ]] || rmmod ib_cm
	rmmod ibsa
}

# The upheavals. Each takes 1 or 2, for the adapter that it hits.
restart_sm() { opensm_restart; }

flap_link() {
	wire unlink "sim$1"
	sleep 1
	wire relink "sim$1"
	opensm_signal HUP
	wait_for_sm sim0
}

change_lid() { move_lid "sim$1" $((400 + $1 * 200 + RANDOM % 20 * 8)); }

# ib_core warns of a GID reference that is left.
replace_adapter() {
	wire remove "sim$1"
	stop_traffic "sim$1"
	wire add "sim$1"
	start_traffic
}

reload_modules() {
	keep_outcomes
	unload_modules
	stop_traffic sim1
	stop_traffic sim2
	start_calls
	start_traffic
}

send_events() {
	wire event "sim$1" reregister pkey-change sm-change
	wire notice "sim$1" 69
}

# upheave SECONDS: goes through every upheaval, again and again until the time is up.
upheave() {
	local end=$((SECONDS + $1)) upheaval
	RANDOM=1
	wire drop --percent 20
	while :; do
		for upheaval in send_events flap_link replace_adapter change_lid reload_modules restart_sm; do
			$upheaval $((1 + RANDOM % 2))
			sleep $((RANDOM % 4))
			wire clear
			echo "$upheaval ended after $SECONDS s"
		done
		((SECONDS < end)) || break
	done
	wire heal
	keep_outcomes
	awk '{ all += $3; by[$2] += $3 } END { for (status in by) print by[status], status; print all, "outcomes" }' \
		/tmp/outcomes | sort -rn | paste -sd ,
}

serves() {
	stock_goes_on served 100
	echo "the stock ULP had $(stock_count served) paths from the local service and $(stock_count asked) from the SA"
}

unloads() {
	unload_modules
	rmmod stock_load
	wire remove sim1
	wire remove sim2
}

# soak SECONDS CALLS
soak() {
	start_traffic
	start_calls
	modprobe stock_load
	check "calls go on while the fabric and the modules change and a fifth of MADs is lost" upheave "$1"
	check "there were at least $2 calls" at_least "$2" calls_made /tmp/outcomes
	check "every call, watch and membership works afterwards" recovers
	check "the local service answers afterwards" serves
	check "IPoIB works afterwards" pings
	check "no callback is lost, and no GID reference is left" unloads
}
