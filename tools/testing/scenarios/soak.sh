#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: KERNEL=debug ULPS=ibsa TIMEOUT=600
#
# One round of `make soak`.

. /lab/lib.sh
. /src/tools/testing/ulps/soak/lib.sh

soak 0
