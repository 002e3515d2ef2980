#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: KERNEL=debug ULPS=ibsa CPUS=1 HOSTS=3 TIMEOUT=1500
#
# One round of `make soak`.

. /lab/lib.sh
. /src/tools/testing/ulps/soak/lib.sh

soak 0
