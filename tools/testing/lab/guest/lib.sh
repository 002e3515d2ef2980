# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The library of scenarios. Documentation/lab.rst describes each function.
# Starting a process is slow under emulation, so these prefer the shell's builtins.

set -Eeuo pipefail
shopt -s inherit_errexit
trap 'echo "${BASH_SOURCE[0]-}:$LINENO: status $? from: $BASH_COMMAND" >&2' ERR

. /lab/checks.sh
. /lab/fabric.sh
. /lab/network.sh
. /lab/storage.sh
