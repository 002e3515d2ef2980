# SPDX-License-Identifier: GPL-2.0
#
# From the lines of ibacm.tsv to one for each work, with a cell for each client: its outcome, or the
# median and the range of its samples.

def cell: if length == 1 then .[0] else map(tonumber) | sort | "\(.[length / 2 | floor]) (\(.[0]) to \(.[-1]))" end;

[inputs | split("\t")] | to_entries | group_by(.value[0]) | sort_by(.[0].key)[] | map(.value)
	| [.[0][0], (("kernel", "ibacm", "ibsa") as $client | map(select(.[1] == $client)[2]) | cell)] | @tsv
