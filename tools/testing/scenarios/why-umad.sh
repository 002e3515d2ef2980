#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# needs: FABRIC=no HOSTS=4
#
# The scenario "why", without the module.

MODULE=
. /src/tools/testing/scenarios/why.sh
