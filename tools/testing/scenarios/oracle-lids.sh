#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# topologies: any
#
# ibsa's path records against those of the kernel's client.

. /lab/lib.sh
. /src/tools/testing/ulps/probe/lib.sh

every_lid() {
	local lids ports last
	# The SA's own list says how many answers there must be. A switch has one LID.
	read -r lids ports last < <(diag saquery sim1 -t 30000 NodeRecord | awk -F '\\.+' -v each=$((1 << LMC)) '
		/^\t\tlid\./ { lid = $2; ports++ }
		/node_type/ { count = $2 == "Switch" ? 1 : each; lids += count; if (lid + count > last) last = lid + count }
		END { print lids, ports, last }')
	assert test "$ports" -gt 3
	probe lids sim1 1 "$last"
	expect "lids=$lids" "ports=$ports"
}

check "ibsa's record for every LID equals the kernel client's" every_lid
