#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: ULPS=ibsa
#
# A minute of `make soak`. Under emulation, only the stock kernel gets through a round that fast.

. /lab/lib.sh
. /src/tools/testing/ulps/soak/lib.sh

BURST=32 soak 60 5000
