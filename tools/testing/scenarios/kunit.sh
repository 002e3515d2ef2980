#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: KERNEL=debug

. /lab/lib.sh

kunit ibsa
