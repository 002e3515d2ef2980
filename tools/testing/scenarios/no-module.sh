#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Without the module, the command drives the same state machine over umad.

. /lab/lib.sh

peer=$(gid sim2)

answers() {
	local command
	while read -ra command; do
		ibsa -C sim1 -t 20000 "${command[@]}" 2>&1 || echo "status $?"
		ibsa -C sim1 -t 20000 --json "${command[@]}" 2>&1 || echo "status $?"
	done <<-END
		path $peer host[3-5] 4000 nobody
		path --pkey 0x7fff --service-id 7 $(lid sim2)
		multipath $peer 4000
		multipath --failover --grh $peer
		lookup $(($(lid sim2) + 1)) leaf1
		trace host15
		fabric
	END
	ibsa -C sim1 --json ping "$peer" | jq -c 'del(.rtt_us)'
	ibsa --json ports --ask --pkeys | jq -c '.[] | del(.last_reply_ms, .local_service, .cached, .waiting, .notices, .grh_required)'
}

same_output() {
	answers >without
	assert grep -q '"dlid":' with
	diff with without
	assert test ! -e /sys/module/ibsa
}

needs_the_module() {
	local command
	for command in stats monitor cache 'cache prefetch' mcast alias "ah $peer" 'lookup --prefetch'; do
		# shellcheck disable=SC2086 # A list of words.
		assert_fails 'not loaded.*modprobe ibsa' ibsa $command
	done
}

retries() {
	trap 'wire heal' EXIT
	wire clear
	wire drop -n 1 --to sim1 --attr path
	wire busy -n 1 --from sim1 --attr path
	assert_eq "$(ibsa -C sim1 --json path "$peer" | jq .dlid)" "$(lid sim2)"
	assert test "$(wire count --from sim1 --attr path)" -ge 3
	wire drop --from sim1 --attr path
	assert_fails 'timeout.*sminfo' ibsa -C sim1 -t 300 path "$peer"
}

grh_required() {
	trap 'wire remove grh' EXIT
	wire add grh --grh-required
	wait_for port_is active grh
	assert_eq "$(ibsa -C grh -t 20000 --json path "$peer" | jq .dlid)" "$(lid sim2)"
	assert_eq "$(ibsa -C grh -t 20000 --json multipath "$peer" | jq -c 'map(.ah.grh) | unique')" '[true]'
}

without_umad() {
	assert_fails 'without the ibsa module.*ib_umad' unshare -m sh -c "busybox mount -t tmpfs none /dev/infiniband && exec ibsa path $peer"
}

changes() { ibsa -C sim1 --json fabric --diff "$1" | jq -r '.[] | "\(.change) \(.name) \(.port) \(.was) > \(.now)"' || true; }

differences() {
	local file
	# By default a sweep widens the narrowed link again.
	printf '%s\n' "lmc $LMC" 'force_link_width 0' 'transaction_timeout 1000' >opensm.conf
	opensm_restart -F "$PWD/opensm.conf"
	ibsa -C sim1 fabric --cache ours
	diag ibnetdiscover sim1 --cache theirs >/dev/null
	for file in ours theirs; do assert_eq "$(ibsa -C sim1 fabric --diff $file)" 'No difference.'; done
	wire unlink host13
	wire unlink host14
	wire ibsim 'Link "host14"[1] "leaf3"[4]'
	wire unlink 'leaf3[1]'
	diag ibportstate sim0 "$(lid sim2)" 1 width 1 >/dev/null
	opensm_signal HUP
	for file in ours theirs; do
		wait_for -t 60 prints 'cable_gone cable_moved link_slowed node_gone' kinds $file
	done
	assert_match "$(changes ours)" 'node_gone host13 null leaf3\[4\] > null'
	assert_match "$(changes ours)" 'cable_moved host14 1 leaf3\[5\] > leaf3\[4\]'
	assert_match "$(changes ours)" 'link_slowed .* 4x EDR to leaf.* > 1x EDR'
	assert_fails 'differences: 4' ibsa -C sim1 fabric --diff ours
	ibsa -C sim1 fabric --cache later
	assert_eq "$(ibsa --json fabric --diff later --load-cache ours | jq -r 'map(.change) | sort | join(" ")')" \
		'cable_moved cable_new node_new'
}

kinds() { changes "$1" | cut -d' ' -f1 | sort | xargs; }

answers >with
rmmod ibsa
check "each command prints what it does with the module, and leaves that unloaded" same_output
check "what needs the module says so" needs_the_module
check "a lost reply and a BUSY are retried, and a timeout is named" retries
check "a port that requires a GRH reaches the SA" grh_required
check "without umad, the message names both ways" without_umad
check "fabric --diff names what went, came, moved and slowed" differences
