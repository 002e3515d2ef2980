#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: FABRIC=no
#
# Service levels and partitions keep their paths apart.

. /lab/lib.sh

cat >/tmp/qos.conf <<'END'
qos-ulps
default : 0
any, service-id 0x101 : 1
any, service-id 0x202 : 2
any, pkey 0x02b4 : 3
end-qos-ulps
END
printf '%s\n' 'Default=0x7fff, ipoib : ALL=full;' 'Blue=0x02b4 : ALL=full;' >/tmp/partitions.conf
OPENSM_ARGS='-Q -Y /tmp/qos.conf -P /tmp/partitions.conf' fabric_up
. /src/tools/testing/ulps/probe/lib.sh
peer=dgid=$(gid sim2)
tune twin_max_age_ms 600000

# cold_and_cached COMMAND...: the second time costs no request.
cold_and_cached() {
	afresh
	"$@"
	wire clear
	"$@"
	assert_eq "$(requests)" 0
}

services() {
	local sl
	for sl in 1 2; do
		query "$peer" like=cm service=0x${sl}0$sl && expect sl=$sl
		resolve "$peer" service=0x${sl}0$sl && expect sl=$sl
	done
	resolve "$peer" && expect sl=0
}

partitions() {
	resolve "$peer" pkey=0xffff && expect sl=0 pkey_index=0
	resolve "$peer" pkey=0x82b4 && expect sl=3 pkey_index=1
	by_partition srp
}

by_partition() {
	query "$peer" like="$1" && expect sl=0 pkey=0xffff
	query "$peer" like="$1" pkey=0x82b4 && expect sl=3 pkey=0x82b4
}

limited_key() {
	local ours
	afresh
	query "$peer" pkey=0x82b4
	query "$peer" pkey=0x02b4 && expect sl=3
	ours=$(field record)
	assert_eq "$(requests)" 1
	query "$peer" pkey=0x02b4 kernel=1
	assert_eq "$ours" "$(field record)"
}

prefetch_for_a_service() {
	afresh
	ibsa -C sim1 cache prefetch --service-id 0x202
	cached "$peer" service=0x202 && expect sl=2
	assert_eq "$(requests)" 1
	query "$peer" like=srp service=0x101 && expect sl=1
}

foreign_partition() { resolve "$peer" pkey=0x8999 && expect ret=-ENXIO; }

settled
check "the SA says that QoS is on" prints true jq '.[0].sa_qos' <(ibsa -C sim1 --json ports)
check "each service gets its own SL, cold and cached" cold_and_cached services
check "each partition gets its own path, cold and cached" cold_and_cached partitions
check "and so for IPoIB, which gets none from the cache" by_partition ipoib
check "a limited and a full P_Key name one partition" limited_key
check "a prefetch for one service answers no other" prefetch_for_a_service
check "a partition that the port is not in has no path" foreign_partition
