/* SPDX-License-Identifier: GPL-2.0 */
/* The input of bindgen for the bundled `kernel` crate. */

#include <linux/cgroup.h>
#include <linux/fs.h>
#include <linux/memcontrol.h>
#include <linux/memremap.h>
#include <linux/miscdevice.h>
#include <linux/netdevice.h>
#include <linux/netlink.h>
#include <linux/scatterlist.h>
#include <linux/seq_file.h>
#include <linux/tracepoint.h>
#include <linux/uio.h>
#include <linux/user_namespace.h>
#include <net/netlink.h>
#include <net/sock.h>

#include "helpers.c"

/* 7.3's error.rs names these. */
#ifndef EFSBADCRC
#define EFSBADCRC EBADMSG
#endif
#ifndef EFSCORRUPTED
#define EFSCORRUPTED EUCLEAN
#endif
#ifndef EFTYPE
#define EFTYPE 134
#endif

/* Macros that bindgen cannot evaluate. The build drops the prefix. */
const size_t rust_helper_ARCH_KMALLOC_MINALIGN = ARCH_KMALLOC_MINALIGN;
const size_t rust_helper_PAGE_SIZE = PAGE_SIZE;
const gfp_t rust_helper_GFP_ATOMIC = GFP_ATOMIC;
const gfp_t rust_helper_GFP_KERNEL = GFP_KERNEL;
const gfp_t rust_helper_GFP_KERNEL_ACCOUNT = GFP_KERNEL_ACCOUNT;
const gfp_t rust_helper_GFP_NOWAIT = GFP_NOWAIT;
const gfp_t rust_helper___GFP_HIGHMEM = __GFP_HIGHMEM;
const gfp_t rust_helper___GFP_NOWARN = __GFP_NOWARN;
const gfp_t rust_helper___GFP_ZERO = __GFP_ZERO;

/* 7.3's SpinLockIrq calls these. Nothing defines them, so a module that uses it does not link. */
void rust_helper_spin_lock_irq_disable(spinlock_t *lock);
int rust_helper_spin_trylock_irq_disable(spinlock_t *lock);
void rust_helper_spin_unlock_irq_enable(spinlock_t *lock);
void rust_helper_lockdep_assert_irqs_disabled(void);
