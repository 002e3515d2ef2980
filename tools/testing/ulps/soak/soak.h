/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _IBSA_SOAK_H
#define _IBSA_SOAK_H

#include <rdma/ibsa.h>

/* A shorter one has requests repeated faster than an emulated SA answers them. */
#define TIMEOUT_MS 4000
#define QUERIES 32
#define HANDLES 4

/* What is counted: the outcome of a call, or of a callback. */
#define SOAK_CALLS(X)                                                                   \
	X(path_rec_get) X(service_rec_get) X(guid_info_rec_query) X(resolve_ah_async)   \
	X(resolve_ah) X(resolve_ah_wait) X(init_ah_attr_from_path)                      \
	X(init_ah_from_mcmember) X(invalidate) X(prefetch) X(multipath) X(alias_add)    \
	X(alias_del) X(alias_list) X(lookup) X(lookup_prefetch) X(watch_path) X(join)   \
	X(subscribe)

#define X(name) CALL_##name,
enum call { SOAK_CALLS(X) CALLS };
#undef X

struct query {
	struct caller *caller;
	enum call call;
	bool pending;
	int id;
	struct ib_sa_query *pointer;
};

/* It is freed as soon as nobody needs it, so that KASAN sees a late callback. */
struct holding {
	/* Whoever takes it out releases it: the thread, or the callback if it quits. */
	struct ibsa_handle *handle;
	/* One for the thread, and one until the handle is released. */
	refcount_t users;
	enum call call;
	int status;
	bool quits, released;
};

/* One thread, or one timer. */
struct caller {
	struct task_struct *task;
	struct ib_sa_client client;
	unsigned int turn;
	/* As in IPoIB, callbacks take the lock that calls are made under. */
	spinlock_t lock;
	struct query queries[QUERIES];
	struct holding *holdings[HANDLES];
};

/* Where a call goes from and to. */
struct ends {
	struct ib_device *device;
	union ib_gid own;
	struct ibsa_dest dest;
};

/* How many calls came from timers, and how many callbacks released their own handle. */
extern atomic_t soak_in_softirq, soak_self_released;

/* Counts an outcome and returns it. */
int soak_count(enum call call, int status);

/* Makes the next of all calls. */
void soak_call(struct caller *caller, const struct ends *ends);

/* Makes one of the calls for any context. With @local, one that seldom reaches the SA. */
void soak_call_atomic(struct caller *caller, const struct ends *ends, bool local);

/* Starts a watch, a membership or a subscription. With @quits, a callback releases it. */
struct holding *soak_hold(enum call call, const struct ends *ends, bool quits);
void soak_release(struct holding *holding);

#endif
