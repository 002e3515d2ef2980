#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: ULPS=ibsa
#
# One round of `make soak`. Under emulation, only the stock kernel gets through it in minutes.

. /lab/lib.sh
. /src/tools/testing/ulps/soak/lib.sh

soak 0
