#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: HOSTS=4 LMC=0 PROGRAMS=tools/testing/verbs
#
# ibsa on a host that also has Debian's ibacm.

. /lab/lib.sh
. /src/tools/testing/verbs/lib.sh

finds_the_server() { assert_eq "$(route_to_server)" "dlid $(lid sim2)"; }

# served_by_ibacm COMMAND...: ibacm is asked meanwhile, and ibsa answers nothing.
served_by_ibacm() {
	local asked served
	asked=$(ibacm_requests)
	read -r served _ < <(service_counters)
	"$@"
	assert test "$(ibacm_requests)" -gt "$asked"
	assert_match "$(service_counters)" "^$served "
}

ibsa_serves() {
	wait_for prints ibsa path_server
	served_by_ibsa finds_the_server
}

# With that option librdmacm finds no socket, so its query goes through the kernel. ibsa has the
# path cached, and would be the quicker.
started_later() {
	ibsa_serves
	ibacm_start 'acme_plus_kernel_only yes'
	served_by_ibacm finds_the_server
	wait_for prints other path_server
	assert_eq "$(setpriv --bounding-set -net_admin ibsa -C sim1 --json ports | jq -r '.[0].local_service')" other \
		"who serves, as anybody is told"
}

started_earlier() {
	rmmod ibsa
	modprobe ibsa
	wait_for prints other path_server
	served_by_ibacm finds_the_server
}

# The third group of NETLINK_RDMA, protocol 20, is the local service's.
group_members() { awk '$2 == 20 && $4 ~ /[4-7c-f]$/' /proc/net/netlink | wc -l; }

unprivileged() {
	ibacm_configure 'acme_plus_kernel_only yes'
	setpriv --bounding-set -net_admin "${IBACM[@]}"
	wait_for ibacm_answers
	# Linux 6.1 lets no such process join the group.
	[[ $(uname -r) == 6.1.* ]] || wait_for prints 2 group_members
	ibsa_serves
	ibacm_end TERM
}

# ended SIGNAL
ended() {
	ibacm_end "$1"
	ibsa_serves
}

# The kernel's client offers no query meanwhile, so librdmacm has asked ibacm itself.
kernel_is_not_asked() {
	local tracing=/sys/kernel/tracing
	echo 'p:path_query ib_sa_path_rec_get' >$tracing/kprobe_events
	echo 1 >$tracing/events/kprobes/path_query/enable
	"$@"
	echo 0 >$tracing/events/kprobes/path_query/enable
	read -r _ hits _ <$tracing/kprobe_profile
	: >$tracing/kprobe_events
	assert_eq "$hits" 0 "the kernel's path queries"
}

asked_directly() {
	ibacm_start
	wait_for kernel_is_not_asked finds_the_server
	served_by_ibacm kernel_is_not_asked rping_works
}

activated() {
	local unit
	rm -f /run/ibacm*.sock /run/ibacm.pid
	ibacm_configure
	/src/tools/testing/verbs/socket-unit "${IBACM[@]}" --systemd &
	unit=$!
	wait_for test -L /run/ibacm.sock
	finds_the_server
	assert test "$(ibacm_requests)" -gt 0
	ibacm_end TERM
	assert_eq "$(path_server)" other "who serves while only the socket listens"
	kill "$unit"
	ibsa_serves
}

hosts_up
check "an ibacm without CAP_NET_ADMIN is not waited for" unprivileged
check "an ibacm that starts after ibsa gets the kernel's queries" started_later
check "so does one that was there first" started_earlier
check "ibsa serves again when ibacm is stopped" ended TERM
check "by default librdmacm asks ibacm itself, and ibsa sees nothing" asked_directly
check "ibsa serves again when ibacm is killed and leaves its socket" ended KILL
check "ibsa stands aside for ibacm's socket unit, until that is stopped too" activated
