// SPDX-License-Identifier: GPL-2.0
/* The macros and inline functions that the bundled `kernel` crate calls. */

#include <linux/delay.h>
#include <linux/fs.h>
#include <linux/irq_work.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/uio.h>
#include <linux/vmalloc.h>

/* Linux 6.1 has only the fully ordered form, which serves for all. */
#define atomic_add_negative_acquire atomic_add_negative
#define atomic_add_negative_release atomic_add_negative
#define atomic_add_negative_relaxed atomic_add_negative
#define atomic64_add_negative_acquire atomic64_add_negative
#define atomic64_add_negative_release atomic64_add_negative
#define atomic64_add_negative_relaxed atomic64_add_negative

/* Those of Linux 7.3 that hold for every kernel. */
#define __rust_helper
#include <helpers/atomic.c>
#include <helpers/atomic_ext.c>
#include <helpers/barrier.c>
#include <helpers/completion.c>
#include <helpers/err.c>
#include <helpers/rbtree.c>
#include <helpers/rcu.c>
#include <helpers/refcount.c>
#include <helpers/signal.c>
#include <helpers/wait.c>

/* WRAP(type, name, (parameters), expression) defines what Rust calls as bindings::name. */
#define WRAP(type, name, parameters, ...) \
	type rust_helper_##name parameters { return __VA_ARGS__; }
#define WRAP_VOID(name, parameters, ...) \
	void rust_helper_##name parameters { __VA_ARGS__; }

WRAP(void *, kmalloc_node, (size_t size, gfp_t gfp, int node), kmalloc_node(size, gfp, node))
WRAP(void *, kvmalloc_node, (size_t size, gfp_t gfp, int node), kvmalloc_node(size, gfp, node))
WRAP(void *, vmalloc_node, (size_t size, gfp_t gfp, int node), __vmalloc(size, gfp))
WRAP(bool, is_vmalloc_addr, (const void *address), is_vmalloc_addr(address))

WRAP_VOID(__mutex_init, (struct mutex *lock, const char *name, struct lock_class_key *key),
	  __mutex_init(lock, name, key))
WRAP_VOID(mutex_lock, (struct mutex *lock), mutex_lock(lock))
WRAP(int, mutex_trylock, (struct mutex *lock), mutex_trylock(lock))
WRAP_VOID(mutex_unlock, (struct mutex *lock), mutex_unlock(lock))
WRAP_VOID(mutex_assert_is_held, (struct mutex *lock), lockdep_assert_held(lock))

WRAP_VOID(__spin_lock_init, (spinlock_t *lock, const char *name, struct lock_class_key *key),
	  spin_lock_init(lock); lockdep_set_class_and_name(lock, key, name))
WRAP_VOID(spin_lock, (spinlock_t *lock), spin_lock(lock))
WRAP(int, spin_trylock, (spinlock_t *lock), spin_trylock(lock))
WRAP_VOID(spin_unlock, (spinlock_t *lock), spin_unlock(lock))
WRAP_VOID(spin_assert_is_held, (spinlock_t *lock), lockdep_assert_held(lock))
WRAP_VOID(lockdep_register_key, (struct lock_class_key *key), lockdep_register_key(key))
WRAP_VOID(lockdep_unregister_key, (struct lock_class_key *key), lockdep_unregister_key(key))

WRAP(unsigned long, __msecs_to_jiffies, (unsigned int ms), __msecs_to_jiffies(ms))
WRAP(ktime_t, ktime_get_real, (void), ktime_get_real())
WRAP(ktime_t, ktime_get_boottime, (void), ktime_get_boottime())
WRAP(ktime_t, ktime_get_clocktai, (void), ktime_get_clocktai())
WRAP_VOID(fsleep, (unsigned long us), fsleep(us))
WRAP_VOID(udelay, (unsigned long us), udelay(us))

WRAP(struct task_struct *, get_current, (void), current)
WRAP(size_t, iov_iter_count, (const struct iov_iter *iter), iov_iter_count(iter))
WRAP_VOID(warn_at, (const char *place), WARN(1, "%s\n", place))
WRAP_VOID(log_line, (u8 level, const char *module, const char *text, size_t len),
	  printk(KERN_SOH "%u%s: %.*s", level, module, (int)len, text))

/* Linux 6.1 does not export errname(), so an error prints as its number. */
WRAP(const char *, errname, (int error), NULL)

#ifdef CONFIG_COMPAT
WRAP(long, compat_ioctl, (struct file *file, unsigned int command, unsigned long argument),
     compat_ptr_ioctl(file, command, argument))
#endif
