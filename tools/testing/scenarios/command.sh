#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The ibsa command against saquery, and what it says when something is wrong.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

# saquery prints hex, and selectors in the top two bits of a byte.
saquery_path() {
	local key value
	local -A sa
	while IFS=' ' read -r key value; do
		sa[$key]=$value
	done < <(diag saquery sim1 PathRecord --sgid "$(gid sim1)" --dgid "$1" | sed -nE 's/^\t\t([a-z_]+)\.+/\1 /p' | tac)
	echo "${sa[dgid]} ${sa[sgid]} $((sa[dlid])) $((sa[slid])) $((sa[sl])) $((sa[pkey])) $((128 << (sa[mtu] & 63)))" \
		"$((sa[rate] & 63)) $((sa[pkt_life] & 63)) $((sa[hop_flow_raw] & 255)) $((sa[hop_flow_raw] >> 8)) $((sa[tclass]))" \
		"$((sa[num_path_revers] >> 7)) $((sa[preference])) $((sa[qos_class])) ${sa[service_id]}"
}

agrees_with_saquery() {
	local guids ours count=0
	mapfile -t guids < <(ibsa --json fabric | jq -r '.nodes[] | select(.node_type == "adapter").end_ports[].port_guid')
	while read -r ours; do
		assert_eq "$ours" "$(saquery_path "${ours%% *}")"
		count=$((count + 1))
	done < <(ibsa -C sim1 --json path "${guids[@]}" | jq -r '[.dgid, .sgid, .dlid, .slid, .sl, .pkey, .mtu, .rate_code,
		.packet_lifetime, .hop_limit, .flow_label, .traffic_class, (if .reversible then 1 else 0 end), .preference,
		.qos_class, .service_id] | join(" ")')
	assert_eq $count 16 hosts
}

spellings() {
	local long
	long=$(gid sim2)
	assert_eq "$(ibsa --json path "$long" "${long^^}" "${long:20}" "$(guid sim2)" "$(lid sim2)" "$(port_file sim2 lid)" |
		jq -sc 'map([.device, .dlid]) | unique')" "[[\"sim0\",$(lid sim2)]]"
	assert_match "$(ibsa path "$long")" 'mtu +2048.*rate +100 Gb/s'
}

cache_listing() {
	afresh
	for _ in 1 2 3 4; do resolve "dlid=$(lid sim2)"; done
	assert_eq "$(ibsa -C sim1 --json cache | jq -c 'map([.dlid, .hits, .age_ms >= 0, .stale])')" "[[$(lid sim2),3,true,false]]"
}

metrics() {
	ibsa stats --prometheus | python3 -c '
import sys
from prometheus_client.parser import text_string_to_metric_families as parse
got = {s.name: s.value for f in parse(sys.stdin.read()) for s in f.samples if s.labels["device"] == "sim1"}
assert got["ibsa_round_trip_seconds_count"] == got["ibsa_replies_total"] > 0, got'
}

monitors() {
	ibsa -C sim1 --json monitor -n 3 >events 2>ready &
	wait_for grep -q listening ready
	wire event sim2 lid-change
	wire notice sim1 65 fe80::9
	wait_for grep -q invalidate events
	wire event sim1 pkey-change
	wait $!
	assert_eq "$(jq -sc 'map([.event, .gid])' events)" '[["notice","fe80::9"],["invalidate","fe80::9"],["pkey_change",null]]'
}

tracepoints() {
	local event tracing=/sys/kernel/tracing
	echo 1 >$tracing/events/ibsa/enable
	afresh
	wire drop -n 1 --from sim1 --attr path
	resolve dlid=4 && resolve dlid=4
	echo 0 >$tracing/events/ibsa/enable
	for event in request retry reply hit miss invalidate; do
		assert grep -q "ibsa_$event: sim1:1 " $tracing/trace
	done
}

# An independent decoder reads what ibsa put on the wire.
tshark_reads_requests() {
	afresh
	wire capture /tmp/sa.pcap
	ibsa -C sim1 path --pkey 0xffff "$(gid sim2)"
	wire capture --stop
	assert_eq "$(tshark -r /tmp/sa.pcap -Y 'infiniband.mad.method == 1' -T fields -E separator=' ' -e infiniband.mad.attributeid \
		-e infiniband.sa.componentmask -e infiniband.pathrecord.dgid -e infiniband.pathrecord.sgid \
		-e infiniband.pathrecord.p_key -e infiniband.pathrecord.numbpath 2>/dev/null)" \
		"0x0035 0x000000000000300c $(wire get sim2 gid) $(wire get sim1 gid) 0xffff 0x01"
}

hostile_description() {
	afresh
	# A NodeRecord's description starts at byte 44.
	wire mangle --patch 100=1b5b324a220a00 --to sim1 --attr node
	assert_match "$(ibsa -C sim1 lookup 4)" 'description +\\x1b\[2J"\\x0a$'
	assert_eq "$(ibsa -C sim1 --json lookup 4 | jq -c '.description | explode')" '[27,91,50,74,34,10]'
	afresh
}

failures() {
	assert_fails 'no path.*check' ibsa -C sim1 path 4000
	assert_fails 'sim9.*sim0' ibsa -C sim9 path 4
	wire drop --from sim1 --attr path
	assert_fails 'timeout.*sminfo' ibsa -C sim1 -t 200 path 12
	wire heal
	wire port sim1 --state down
	assert_fails 'port is down, though its link is up' ibsa -C sim1 path 4
	wire port sim1 --state init
	assert_fails 'no subnet manager.*OpenSM' ibsa -C sim1 path 4
	wire port sim1 --restore
	wire unlink sim1
	assert_fails 'port is down .*check its cable' ibsa -C sim1 path 4
	rmmod ibsa_probe ibsa
	assert_fails 'not loaded.*modprobe ibsa' ibsa stats
}

odd_adapter() {
	local name=$'sim\xff\e[2J'
	rdma dev set sim2 name "$name"
	trap 'rdma dev set $'"'sim\\xff\\e[2J'"' name sim2' EXIT
	ibsa -C "$name" path "$(gid sim1)" >/dev/null
	assert_eq "$(ibsa -C "$name" --json cache flush | jq .count)" 1
	ibsa cache flush
	assert_match "$(ibsa ports)" 'sim.\\x1b\[2J'
	assert_fails '\\x1b\[2J' ibsa path --pkey $'\e[2J' 4
}

manual() {
	ibsa man /tmp/man
	assert_match "$(mandoc -T ascii /tmp/man/ibsa.8 | sed 's/.\x08//g')" CAP_NET_ADMIN
	assert_eq "$(grep -A 1 -h '^.SH EXAMPLES' /tmp/man/* | grep -c '^.TP')" "$(find /tmp/man -type f | wc -l)" "pages with examples"
	eval "$(ibsa completions bash)"
	COMP_WORDS=(ibsa path -C sim) COMP_CWORD=3
	_ibsa ibsa sim -C
	assert_eq "${COMPREPLY[*]}" "sim0 sim1 sim2"
}

settled
check "path agrees with saquery field by field for every host" agrees_with_saquery
check "a destination can be spelt in every way, and the first active port is the default" spellings
check "the cache lists ages and hits" cache_listing
check "Prometheus's own parser reads the metrics" metrics
check "monitor shows one port's events" monitors
check "each tracepoint fires" tracepoints
check "tshark decodes a path request" tshark_reads_requests
check "text from the fabric stays text" hostile_description
check "an adapter's name need not be UTF-8, and usage errors echo no escape" odd_adapter
check "the man page renders and the completions load" manual
check "each failure names its cause and its remedy" failures
check "the command, the module and the changelog have one version" assert_eq \
	"$(ibsa --version) $(grep -m 1 '^## ' /src/CHANGELOG.md)" "ibsa $(modinfo -F version ibsa) ## $(modinfo -F version ibsa)"
