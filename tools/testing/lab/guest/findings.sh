# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034
#
# What the kernel can report that fails a run.

# KASAN, lockdep and soft lockups report as BUG or WARNING. lockdep puts some titles in brackets.
readonly FINDINGS='\] (\[ (BUG|INFO|WARNING): |WARNING: |BUG: |kernel BUG|Oops|UBSAN: |Kernel panic|rust_kernel: panicked|watchdog: BUG|INFO: (task .* blocked|trying to register|lockdep is turned off)|rcu: INFO: .*stall|unregister_netdevice: waiting|unreferenced object)'

# lockdep_is_off STATISTICS: it stops at its first finding, and when a table is full, which it does
# not say on the console. A kernel without lockdep has no such file.
lockdep_is_off() { [[ -e $1 ]] && ! grep -qE '^ debug_locks: +1$' "$1"; }
