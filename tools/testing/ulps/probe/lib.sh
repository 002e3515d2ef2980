# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Drives ibsa_probe from a scenario.

modprobe ibsa_probe

# probe COMMAND DEVICE PORT ARGUMENT...: prints the outcome, and keeps it for `expect`.
probe() {
	local run=/sys/module/ibsa_probe/parameters/run
	echo "$*" >$run || fail "$*: $(<$run)"$'\n'"$(dmesg -t | grep -v simhca | tail -n 6)"
	read -r outcome <$run
	echo "$*: $outcome"
}

# expect KEY=REGEX...: each is in the last outcome.
expect() {
	local field
	for field; do
		assert_match " $outcome " " $field "
	done
}

# field KEY: prints a value of the last outcome.
field() { [[ " $outcome " =~ \ $1=([^ ]*) ]] && echo "${BASH_REMATCH[1]}"; }

shows() { probe "$1" sim0 1 >/dev/null && expect "${@:2}"; }

# await results|heard KEY=REGEX...: waits until the batch, or the handle's callback, has got that far.
await() {
	wait_for shows "$@"
	probe "$1" sim0 1
}

# query KEY=VALUE...: asks for a path from sim1, and waits for every callback.
query() {
	probe query sim1 1 "$@" >/dev/null
	await results pending=0
}

# connect ipoib|cm|srp KEY=VALUE...: asks the kernel's client for the path to sim2, as that ULP does.
connect() { query kernel=1 "like=$1" "dgid=$(gid sim2)" service=7 "${@:2}"; }

# resolve KEY=VALUE...: ibsa_resolve_ah_wait() on sim1.
resolve() { probe resolve sim1 1 like=wait "$@"; }

# cached KEY=VALUE...: ibsa_resolve_ah() on sim1.
cached() { probe resolve sim1 1 "$@"; }

# Prints how many path requests sim1 has sent since `afresh` or `wire clear`.
requests() { wire count --from sim1 --attr path; }

# sent FILTER...: the wire has seen such a packet.
sent() { (($(wire count "$@"))); }

# transactions FILTER...: prints how many requests those are, without their repeats.
transactions() { wire log "$@" | jq -s 'map(.tid) | unique | length'; }

# port_says KEY [DEVICE]: prints a value of `ibsa ports`, for sim1 by default.
port_says() { ibsa -C "${2:-sim1}" --json ports | jq -r ".[0].$1"; }

# claim_qos DEVICE: with QoS on, each service has paths of its own, which is how a cache gets large.
# OpenSM would program every pair of switch ports for that, which takes an emulated guest too long.
claim_qos() {
	wire mangle --patch 63=52 --to "$1" --attr class-port-info
	wire event "$1" sm-change
	wait_for prints true port_says sa_qos "$1"
}

# Prints one of sim1's counters.
counter() { ibsa -C sim1 --json stats | jq ".[0].counters.$1"; }

# counts COUNTER AMOUNT COMMAND...: the command raises the counter by so much.
counts() {
	local before
	before=$(counter "$1")
	"${@:3}"
	wait_for -t 10 prints $((before + $2)) counter "$1"
}

# After a port event, the kernel's client takes a moment to make its AH to the SM.
client_is_ready() { query kernel=1 dlid=1 timeout=100 && expect 'refusal=0+'; }

# tune PARAMETER VALUE
tune() { echo "$2" >"/sys/module/ibsa/parameters/$1"; }

# from_the_sa COMMAND...: the kernel's client is an oracle only while ibsa does not serve it.
from_the_sa() {
	tune local_service N
	"$@"
	tune local_service Y
}

# Ends every fault, and empties sim1's cache and the log.
afresh() {
	wire heal
	ibsa -C sim1 cache flush >/dev/null
	wire clear
}

# notices_are REGEX: and the SA has answered sim1.
notices_are() { assert_match "$(ibsa -C sim1 --json ports | jq -r '.[0] | .notices + " " + .contact')" "^($1) answering\$"; }

# Waits until sim1 has nothing of its own to ask.
settled() { wait_for notices_are 'off|subscribed'; }

# The same, for a scenario that needs IBSA_ARGS=notices=Y.
subscribed() { wait_for notices_are subscribed; }

# Has the SA ignore the records that NVIDIA's enhanced trust model keeps from sim1.
lock_down() {
	local attribute
	for attribute in node port-info link 0x14 0x15 multipath; do wire drop --from sim1 --attr $attribute; done
}
