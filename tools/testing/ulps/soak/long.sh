#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# What `make soak` runs.

. /lab/lib.sh
. /src/tools/testing/ulps/soak/lib.sh

soak $((MINUTES * 60)) 100000
