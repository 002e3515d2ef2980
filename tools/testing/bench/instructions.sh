#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# What `make bench` runs in a guest whose clock counts instructions.

SAMPLES=/out/instructions.jsonl ROUNDS=5 CALLS=100000
. /src/tools/testing/bench/lib.sh
. /src/tools/testing/bench/service.sh

address_handles
hits

# These count all that the guest runs until the callback, OpenSM and the fabric too.
tune twin_max_age_ms 0
twins "a miss" cost time_queries sim1 64 hosts=16 every=1
compare "stock: one miss" "stock Y : 64 hosts=16 every=1" "stock N : 64 hosts=16 every=1"
compare "stock: one declined" "stock Y : 64 hosts=16 every=1 like=other" "stock N : 64 hosts=16 every=1 like=other"
compare "stock: a repeated query" "stock Y warm 320 hosts=16 every=1" "stock N warm 320 hosts=16 every=1"
