#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: KERNEL=debug CPUS=1 HOSTS=3

. /lab/lib.sh

kunit ibsa
