# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
#
# The kernel messages that fail a run. KASAN, lockdep and soft lockups report as BUG or WARNING.

readonly FINDINGS='\] (WARNING: |BUG: |kernel BUG|Oops|UBSAN: |Kernel panic|rust_kernel: panicked|watchdog: BUG|INFO: (task .* blocked|trying to register)|rcu: INFO: .*stall|unregister_netdevice: waiting|unreferenced object)'
