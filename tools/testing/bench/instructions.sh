#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# What `make bench` runs in a guest whose clock counts instructions.

SAMPLES=/out/instructions.jsonl ROUNDS=5 CALLS=100000
. /src/tools/testing/bench/lib.sh

address_handles
hits
