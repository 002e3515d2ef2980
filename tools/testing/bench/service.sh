# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The kernel's own client, with rdma_cm's mask: with the local service, against without.

# stock Y|N PREPARATION CALLS KEY=VALUE...: prints the nanoseconds of a call, and notes the requests.
stock() {
	tune local_service "$1"
	$2
	wire clear
	cost time_queries sim1 "$3" kernel=1 like=cm service=7 adapters=1 "${@:4}"
	requests >>"/tmp/requests-$1"
}

most() { sort -n "/tmp/requests-$1" | tail -n 1; }

# served WORK PREPARATION CALLS KEY=VALUE...
served() {
	rm -f /tmp/requests-?
	compare "stock: $1" "stock Y ${*:2}" "stock N ${*:2}"
	fact "Stock, $1: at most $(most Y) requests with the service, and $(most N) without."
}

cold() { flush sim1; }

# The paths are new, so that none grows old during the sample.
warm() {
	tune twin_max_age_ms 0
	cost time_queries sim1 16 kernel=1 like=cm service=7 adapters=1 hosts=16 every=16 >/dev/null
	tune twin_max_age_ms 1000
}

prefetched() { flush sim1 && ibsa -C sim1 -t 60000 cache prefetch --hold 10m >/dev/null; }

# Each path then needs a new confirmation.
aged() { sleep 1; }

# The port has yet to learn the size of the subnet, as after a failover.
restarted() { wire event sim1 reregister && settled && flush sim1; }

service() {
	local before
	ROUNDS=31 served "a repeated query" warm 320 hosts=16 every=1
	tune twin_max_age_ms 0
	ROUNDS=61 served "one miss" : 50 hosts=50 every=1
	# No ULP has this mask, so ibsa does no more than any listener must.
	ROUNDS=61 served "one declined" : 50 hosts=50 every=1 like=other
	tune twin_max_age_ms 1000
	ROUNDS=9 served "2,000 peers at once" restarted 2000 hosts=2000 every=2000
	prefetched
	ROUNDS=9 served "2,000 peers, prefetched" aged 2000 hosts=2000 every=2000
	wire delay 300 --to sim1 --attr path
	ROUNDS=3 served "2,000 to 20 peers, 300 ms SA" cold 2000 hosts=20 every=2000
	wire heal
	wire drop --percent 2 --to sim1 --attr path
	ROUNDS=5 served "400 peers, 2% of replies lost" cold 400 hosts=400 every=400 timeout=3000
	wire heal
	wire delay 500 --to sim1 --attr path
	ROUNDS=3 served "100 peers, 500 ms SA" cold 100 hosts=100 every=100
	wire heal
	before=$(counter local_served)
	stock Y cold 20000 hosts=2000 every=20000 >/dev/null
	stock Y : 1 hosts=1 every=1 >/dev/null
	fact "Of a burst of 20,000 and one query after it, the service answered $(($(counter local_served) - before))."
}

# next_peers Y|N FIRST COUNT: each round has its own, which nobody has asked for since the pause.
# shellcheck disable=SC2154 # compare counts the rounds.
next_peers() { stock "$1" : "$3" "hosts=$3" every=1 "skip=$(($2 + round * $3))"; }

# after_a_pause WORK FIRST COUNT
after_a_pause() {
	rm -f /tmp/requests-?
	compare "stock: $1" "next_peers Y $2 $3" "next_peers N $2 $3"
	fact "Stock, $1: at most $(most Y) requests with the service, and $(most N) without."
}

known_peers() {
	stock Y : 2000 hosts=2000 every=100 >/dev/null
	sleep 60
	ROUNDS=31 after_a_pause "a known peer, idle SA" 0 50
	wire delay 300 --to sim1 --attr path
	ROUNDS=5 after_a_pause "a known peer, 300 ms SA" 1600 10
}
