# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Two hosts for librdmacm programs, and ibacm. A host is an adapter with a network namespace.

CLIENT_IP=10.0.0.1 SERVER_IP=10.0.0.2

hosts_up() {
	modprobe rdma_ucm
	ipoib_up sim1 $CLIENT_IP
	ipoib_up sim2 $SERVER_IP
	wait_for on sim1 ping -q -c 1 -W 2 $SERVER_IP >/dev/null
	# So that neither ARP nor IPoIB's own path is a part of what is counted or timed.
	pin_neighbour sim1 $SERVER_IP sim2
	pin_neighbour sim2 $CLIENT_IP sim1
}

# pin_neighbour HOST ADDRESS OWNER
pin_neighbour() {
	ip -n "$1" neighbour replace "$2" dev ib nud permanent lladdr "$(on "$3" cat /sys/class/net/ib/address)"
}

# on HOST COMMAND...
on() { ip netns exec "$@"; }

# serve COMMAND...: starts a server on sim2, which prints to server.log. `server` is its process.
serve() {
	ip netns exec sim2 timeout 600 "$@" &>server.log &
	server=$!
}

server_succeeds() { wait "$server" || fail "the server ended with status $?: $(<server.log)"; }

listens() { [[ $(rdma resource show cm_id) == *'state LISTEN'* ]]; }

listens_on_tcp() { [[ $(on sim2 ss -Hltn) ]]; }

# Prints "dlid N" or "no route", as a librdmacm program on sim1 finds it.
route_to_server() { on sim1 resolve_route $SERVER_IP; }

# rdma_cm's path requests from any port. Their ServiceID is not 0, as IPoIB's is.
cm_requests() { wire log --attr path --method get | jq -s 'map(select(.data[:16] | test("[^0]"))) | length'; }

rping_works() {
	serve rping -s -a $SERVER_IP -C 3 -S 20000 -V
	wait_for listens
	assert_eq "$(on sim1 timeout 120 rping -c -a $SERVER_IP -C 3 -S 20000 -V -v | grep -c '^ping data')" 3 pings
	server_succeeds
}

# served_by_ibsa COMMAND...: ibsa answers a query of sim1 meanwhile, and leaves none to the kernel's client.
served_by_ibsa() {
	local served others before_served before_others
	read -r before_served before_others < <(service_counters)
	"$@"
	read -r served others < <(service_counters)
	assert test "$served" -gt "$before_served"
	assert_eq "$others" "$before_others" "queries that went to the kernel's client"
}

service_counters() {
	ibsa -C sim1 --json stats | jq -r '.[0].counters | "\(.local_served) \(.local_declined + .local_missed)"'
}

# delivered KIND FROM TO: prints the bytes that went that way, without IPoIB's and the CM's few.
delivered() {
	wire log --kind "$1" --from "$2" --to "$3" |
		jq -s 'map(select(.fate == "delivered" and .length >= 1000).length) | add // 0'
}

# crosses KIND BYTES COMMAND...: the command sends at least so much each way.
crosses() {
	wire clear
	served_by_ibsa "${@:3}"
	assert test "$(delivered "$1" sim1 sim2)" -ge "$2"
	assert test "$(delivered "$1" sim2 sim1)" -ge "$2"
}

# Prints who answers the kernel's path queries: ibsa, other, and so on.
path_server() { ibsa -C sim1 --json ports | jq -r '.[0].local_service'; }

# One daemon stands for both hosts'. It cannot see their namespaces, so a file names their addresses.
# All else is its default, with which it asks the SA for a path once and keeps the answer.
ibacm_configure() {
	printf '%s\n' "$CLIENT_IP sim1 1 default" "$SERVER_IP sim2 1 default" >/run/ibacm_addr.cfg
	printf '%s\n' 'support_ips_in_addr_cfg 1' 'log_file /var/log/lab/ibacm.log' "$@" >/run/ibacm_opts.cfg
	IBACM=(ibacm -A /run/ibacm_addr.cfg -O /run/ibacm_opts.cfg)
}

# ibacm_start [OPTION_LINE]...
ibacm_start() {
	ibacm_configure "$@"
	"${IBACM[@]}"
	wait_for ibacm_answers
}

ibacm_answers() { assert_match "$(ib_acme -e 1)" ',0xffff,'; }

# ibacm_end SIGNAL
ibacm_end() {
	local pid
	pid=$(</run/ibacm.pid)
	kill "-$1" "$pid"
	wait_for test ! -e "/proc/$pid/fd/0"
	rm -f /run/ibacm.pid
}

# Prints how many paths ibacm has been asked for, by programs and by the kernel.
ibacm_requests() { ib_acme -P row | awk -F , 'NR == 2 { print $3 }'; }
