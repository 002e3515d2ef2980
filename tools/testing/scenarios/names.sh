#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: FABRIC=no
#
# Names and IPoIB addresses as destinations, what they cost the SA, and answers that are only a part.

. /lab/lib.sh

cat >topology <<-'END'
	Switch 8 "switch" # "MF0;leaf3:MQM8700/U1"
	[1] "host0"[1] # lid 0 4xEDR
	[2] "host1"[1] # lid 0 4xEDR
	[3] "host2"[1] # lid 0 4xEDR
	[4] "rail0"[1] # lid 0 4xEDR
	[5] "rail1"[1] # lid 0 4xEDR
	[6] "spare"[1] # lid 0 4xEDR
	Ca 1 "spare"
	Ca 1 "host0" # "sm HCA-1"
	Ca 1 "host1" # "node1 mlx5_0"
	Ca 1 "host2" # "Node2 mlx5_0"
	Ca 1 "rail0" # "gpu7 mlx5_0"
	Ca 1 "rail1" # "gpu7 mlx5_1"
END
printf '%s\n' 'Default=0x7fff, ipoib: ALL=full;' 'storage=0x0001, ipoib: ALL_CAS=full;' >partitions
TOPOLOGY=/tmp/topology WIRE_ARGS='--node host0 --node host1 --node host2' OPENSM_ARGS='-P /tmp/partitions' fabric_up
modprobe ibsa
. /src/tools/testing/ulps/probe/lib.sh

# `ip netns exec` lays these over /etc, so that a host name is looked up in one file and nowhere else.
SYSTEM_MAP=/etc/rdma/ib-node-name-map
trap 'rm -rf /etc/netns/sim1 $SYSTEM_MAP' EXIT
mkdir -p /etc/netns/sim1 "${SYSTEM_MAP%/*}"
echo 'hosts: files' >/etc/netns/sim1/nsswitch.conf
printf '%s\n' '10.0.0.2 peer-ib' 'fd00::2 peer-ib peer6' '10.0.0.2 pool' '10.0.0.3 pool' '127.0.1.1 node1' '10.0.0.9 node2' \
	>/etc/netns/sim1/hosts
echo 'multi on' >/etc/netns/sim1/host.conf

peer=$(lid sim2)
ibsa -C sim1 fabric --cache good.cache
node_guid() { ibsa --json fabric --load-cache good.cache | jq -r --arg it "$1" '.nodes[] | select(.description == $it).node_guid'; }
node=$(node_guid 'Node2 mlx5_0') switch=$(node_guid 'MF0;leaf3:MQM8700/U1')
printf '%s "%s"\n' "$node" 'db1 rack 4' "$switch" top >map

ours() { ibsa -C sim1/1 --json "$@"; }
with_ip() { ip netns exec sim1 ibsa --json "$@"; }
only() { jq -sc "map($1) | unique"; }

# Prints the component mask of each of sim1's requests for NodeRecords.
node_requests() { wire log --from sim1 --attr node | jq -sr 'unique_by(.tid) | map(.mask | sub("^(0x)?0*(?<rest>.)"; .rest)) | sort | join(" ")'; }

descriptions() {
	assert test "$node" != "$(guid sim2)"
	assert_eq "$(ours path 'Node2 mlx5_0' 'NODE2 MLX5_0' node2 node2.example.org "$node" | jq -sc 'map(.dlid)')" "[$peer,$peer,$peer,$peer,$peer]"
	assert_eq "$(ours lookup leaf3 | jq -r .port_guid)" "$switch"
	assert_eq "$({ ours ah node2 "$node" && ours trace node2 "$node"; } | only .dlid)" "[$peer]"
	assert_eq "$(ours multipath --max-paths 1 --from sm "$node" | jq -c 'map([.slid, .dlid])')" "[[$(lid sim0),$peer]]"
	assert_eq "$(ibsa --json lookup --load-cache good.cache node2 "$node" | only .base_lid)" "[$peer]"
	assert_match "$(ibsa -C sim1 fabric --dot --path node2)" 'color=blue'
}

unresolved() {
	assert_fails 'gpu7: ambiguous: 2 ports.*"gpu7 mlx5_0" port 1, LID.*"gpu7 mlx5_1"' ours path gpu7
	assert_fails "nobody: the SA shows no node.*\"dlid\":$peer" ours path nobody node2
	assert_fails "nobody: the SA shows no node.*\"dlid\":$peer" ours multipath nobody node2
	assert_fails 'no path' ours path 0x0002c90300000001
}

cost() {
	ours path "$(guid sim2)" >/dev/null
	wire clear
	ours path "$(guid sim2)" "$peer" "$(gid sim2)" >/dev/null
	ours --node-name-map map path top >/dev/null
	assert prints '' node_requests
	ours path 'Node2 mlx5_0' >/dev/null
	assert_eq "$(node_requests) $(wire count --to sim1 --attr node)" '4000 1' "a whole description"
	wire clear
	ours path node2 node1 sm leaf3 "$node" >/dev/null
	assert_eq "$(node_requests)" '0 4000' "any number of other names"
}

node_name_map() {
	assert_eq "$(ours --node-name-map map lookup DB1 "$peer" | only '[.base_lid, .name, .description]')" "[[$peer,\"db1 rack 4\",\"Node2 mlx5_0\"]]"
	assert_match "$(ibsa -C sim1 --node-name-map map trace db1)" 'top\[3\] LID [0-9]+ +db1 rack 4\[1\]'
	assert_match "$(ibsa --node-name-map map fabric --dot)" 'label="top'
	cp map $SYSTEM_MAP
	assert_eq "$(ours fabric | jq -r '.nodes[] | .name // .description' | sort)" \
		"$(diag ibnetdiscover sim1 | sed -nE 's/^\[.*#[^"]*"([^"]*)".*/\1/p' | sort -u)"
	echo 'Our racks' >$SYSTEM_MAP
	assert_match "$(ours trace "$peer" 2>&1)" 'going on without the node-name-map.*line 1.*"fault":null'
	assert_fails 'line 1.*Our racks' ours --node-name-map $SYSTEM_MAP path "$peer"
	rm $SYSTEM_MAP
}

locked_down() {
	wire drop --from sim1 --attr node
	wait_for -t 30 assert_fails 'cannot look up the name.*may want a key.*sa_key' ours -t 1000 path node2
	assert_eq "$(ours --node-name-map map path top | jq -r .dgid)" "fe80::$(printf '%x:%x' $((switch >> 16)) $((switch & 0xffff)))"
}

every_rail() {
	ibsa cache flush >/dev/null
	ibsa -C sim0 path "$peer" >/dev/null
	ours path --pkey 0x8001 "$(guid sim2)" >/dev/null
	ours path "$peer" "$(guid sim2)" "$(guid sim0)" >/dev/null
	assert_eq "$(ibsa --json cache | jq -c "map(select(.dlid == $peer) | [.device, .asked_by, .for_pkey]) | sort")" \
		'[["sim0","lid",null],["sim1","gid",null],["sim1","gid",32769],["sim1","lid",null]]'
	assert_eq "$(ibsa --json cache flush node2 | jq -c '[.count, .ports[].count]')" '[4,1,3,0]'
	assert_fails 'nobody: the SA shows no node' ibsa cache flush nobody
	ibsa -C sim0 path "$peer" >/dev/null
	assert_eq "$(ours cache flush "$node" | jq .count) $(ibsa --json cache flush "$node" | jq .count)" '0 1'
	ibsa -C sim2 path "$(lid sim0)" >/dev/null
	assert_eq "$(ibsa --json cache flush | jq -c '[.ports[].count]') $(ibsa --json cache)" '[0,1,1] []'
}

# The kernel's ULPs differ only in fields that have no column of their own.
ulps_apart() {
	query "dgid=$(gid sim2)" like=ipoib >/dev/null
	query "dgid=$(gid sim2)" like=cm >/dev/null
	assert_eq "$(ours cache | jq -c 'map(.also_asked) | sort')" '["reversible=1","traffic_class=0"]'
}

traces_for_others() {
	assert_eq "$(ibsa -C sim0 --json trace --from node1 --pkey 0x8001 node2 | jq -c '[.slid, .pkey, .fault, .hops[].from.port]')" \
		"[$(lid sim1),32769,null,1,3]"
	assert_fails 'no path: the cables lead there.*in partition 0x8001' ours trace --pkey 0x8001 leaf3
	refute ibsa -C sim1 trace --pkey 0x8001 leaf3 &>trace.txt
	assert grep -q 'the cables lead there' trace.txt
	lacks carries cat trace.txt
	assert_fails '--from nobody' ours trace --from nobody node2
}

ipoib() {
	local port hardware link_local
	for port in 1 2; do
		ipoib_up sim$port 10.0.0.$port fd00::$port
		ip -n sim$port -batch - <<-END
			link add link ib name storage type ipoib pkey 0x8001
			address add 10.1.0.$port/24 dev storage
			link set storage up
		END
	done
	for port in 1 2; do wait_for has_carrier -n sim$port link show storage; done
	hardware=$(ip -n sim2 -j link show ib | jq -r '.[0].address')
	link_local=$(ip -n sim2 -j address show ib scope link | jq -r '.[0].addr_info[].local // empty')
	wire clear
	wait_for with_ip path 10.0.0.2 10.1.0.2 fd00::2 "$link_local%ib" >/dev/null
	assert_eq "$(with_ip path 10.0.0.2 fd00::2 "$link_local%ib" peer-ib PEER6 | only '[.device, .dlid, .pkey]')" "[[\"sim1\",$peer,65535]]"
	assert_eq "$({ with_ip path 10.1.0.2 && with_ip multipath --max-paths 1 10.1.0.2 | jq '.[]'; } | only '[.slid, .dlid, .pkey]')" \
		"[[$(lid sim1),$peer,32769]]"
	assert_eq "$(with_ip path 10.0.0.1 fd00::1 | only .dlid)" "[$(lid sim1)]"
	assert_eq "$(with_ip -C sim0 path 10.1.0.2 "$hardware" | only '[.device, .dlid]')" "[[\"sim0\",$peer]]"
	assert prints '' node_requests
	assert_eq "$(with_ip trace 10.1.0.2 | jq -c '[.slid, .dlid, .pkey]')" "[$(lid sim1),$peer,32769]"
	assert test "$(with_ip cache flush 10.1.0.2 | jq '[.ports[].count | select(. > 0)] | length')" -ge 2
	assert_eq "$(with_ip path "$link_local" | jq .dlid)" "$peer"
	assert_fails 'taken for a GID.*%INTERFACE' with_ip path fe80::1234:5678:9abc:def0
	for form in 10.0.0.2@o2ib 10.0.0.2@o2ib1:/lustre 10.0.0.2:/home 10.0.0.2:4420; do
		assert_eq "$(with_ip path $form | jq .dlid)" "$peer" $form
	done
}

not_ipoib() {
	ip -n sim1 route add 10.2.0.0/24 via 10.0.0.2
	assert_fails 'nobody answers for 10.0.0.8 on ib' with_ip -t 300 path 10.0.0.8
	assert_fails 'no route.*through lo, which is no IPoIB.*to a gateway.*no interface "ib9".*pool: ambiguous.*10.0.0.3' \
		with_ip path 10.3.0.1 127.0.0.1 10.2.0.1 fe80::1%ib9 pool
	assert_fails 'different partitions' with_ip multipath 10.0.0.2 10.1.0.2
	# One has an address elsewhere, and the other one that is dead.
	assert_eq "$(with_ip -t 1000 path node1 node2 | jq -sc 'map(.dlid)')" "[$(lid sim1),$peer]"
}

# limit MEMBERS REGEX: makes all but those limited members of the default partition.
limit() {
	printf '%s\n' "Default=0x7fff: ALL=limited, $1;" "tenant=0x0001: $(guid sim1)=full, $(guid sim2)=full;" >partitions
	opensm_signal HUP
	wait_for -t 60 assert_fails "\"complete\":false.*$2" ours fabric
	cp good.cache kept.cache
	assert_fails 'kept.cache was not written' ours fabric --cache kept.cache
	assert cmp good.cache kept.cache
}

hidden_switches() {
	limit SELF=full 'the SA hides the switches behind port 1 of .*limited member'
	assert_fails '"fault":"hidden".*the SA hides the switch.*limited member.*--from' ours trace node2
	assert_eq "$(ibsa -C sim0 --json trace --from node1 --pkey 0x8001 node2 | jq -c '[.fault, (.hops | length)]')" '[null,2]'
	# A full member sees every node, but no cable between two limited ones.
	assert_fails 'not written.*behind port 1 of "gpu7 mlx5_0" and 3 more' ibsa -C sim0 fabric --cache kept.cache
}

hidden_hosts() { limit 'SELF=full, ALL_SWITCHES=full' 'hides the cables or nodes behind port 4 of "MF0.* and 1 more'; }

# One end is left at one lane, as after a test that somebody forgot to undo.
degraded() {
	assert_eq "$(ours fabric | jq '[.links[] | select(.degraded)] | length')" 0
	diag ibportstate sim0 "$(ours lookup leaf3 | jq .base_lid)" 4 width 1 >/dev/null
	wire unlink spare
	opensm_signal HUP
	wait_for -t 60 prints 'gpu7 mlx5_0 1x EDR, could be 4x EDR' marked_links
	wait_for -t 60 prints 'Saved 6 nodes and 5 links.' ibsa fabric --cache fewer.cache
}

marked_links() { ibsa fabric | sed -nE 's/^(.*)\[1\] LID.* ([0-9]+x) +([A-Z]+) .*<- degraded: (.*)/\1 \2 \3, \4/p'; }

settled
check "a description, its host part and a node GUID serve every command" descriptions
check "an ambiguous name lists its candidates, and an unknown one fails alone" unresolved
check "a name costs the SA one record, or one table for all" cost
check "the node-name-map serves input and output, as for ibnetdiscover" node_name_map
check "a name that the SA keeps to itself points to the key" locked_down
wire heal
check "cache shows and flushes every port, and tells its entries apart" every_rail
check "and IPoIB's entry from rdma_cm's" ulps_apart
check "trace starts elsewhere, and fails outside the partition" traces_for_others
check "an IPoIB address or host name gives the port, the partition and the peer" ipoib
check "an address that leads to no port says why" not_ipoib
check "fabric marks the one link that runs below its ends, and a pulled cable is no gap" degraded
check "hidden switches fail fabric and trace, and no file is replaced" hidden_switches
check "so do hidden hosts" hidden_hosts
