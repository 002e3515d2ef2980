# SPDX-License-Identifier: GPL-2.0
#
# From samples to one line for each work: its name, then median and quartiles of ibsa and baseline.

def spread: sort | .[length * 0.5 | floor], .[length * 0.25 | floor], .[length * 0.75 | floor];

to_entries | group_by(.value.work) | sort_by(.[0].key)[] | map(.value)
	| [.[0].work, (map(.ibsa) | spread), (map(.baseline) | spread)] | @tsv
