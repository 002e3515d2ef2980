// SPDX-License-Identifier: GPL-2.0
/* Watches, a subscription or a membership, and what their callbacks have heard. */

#include <linux/delay.h>

#include "probe.h"

/* Longer than any pause before a handle's next attempt, which is thus due on return. */
#define LINGER_MS 300

struct holder {
	struct ibsa_handle *handle;
	/* Whether its last callback had status 0. */
	bool good;
	/* Whether its own callback has released it. */
	bool gone;
};

static DEFINE_MUTEX(lock);
static struct {
	struct holder *holders;
	u32 count;
	/* "late" counts the callbacks that came after a release. */
	u32 calls, failures, good, late;
	bool quitting;
	char last[160];
} held;

/* Counts a callback, whose result is in held.last. */
static void count_call(struct holder *holder, int status)
{
	lockdep_assert_held(&lock);
	held.calls++;
	held.failures += !!status;
	held.late += holder->gone;
	held.good += !status - holder->good;
	holder->good = !status;
	if (held.quitting && !holder->gone) {
		holder->gone = true;
		ibsa_release(holder->handle);
		msleep(LINGER_MS);
	}
}

static void heard_ah(int status, const struct ibsa_ah *ah, void *holder)
{
	guard(mutex)(&lock);
	probe_describe(held.last, sizeof(held.last), status, ah);
	count_call(holder, status);
}

static void heard_group(int status, const struct ib_sa_mcmember_rec *group,
			const struct ibsa_ah *ah, void *holder)
{
	WARN_ON(!status && rdma_ah_get_dlid(&ah->attr) != be16_to_cpu(group->mlid));
	heard_ah(status, ah, holder);
}

static void heard_notice(int status, const struct ibsa_notice *notice, void *holder)
{
	if (status) {
		heard_ah(status, NULL, holder);
		return;
	}
	guard(mutex)(&lock);
	snprintf(held.last, sizeof(held.last), "ret=0 trap=%u gid=%pI6", notice->trap, &notice->gid);
	count_call(holder, status);
}

int probe_release(const struct probe_options *options)
{
	u32 i;

	scoped_guard(mutex, &lock)
		held.quitting = false;
	for (i = 0; i < held.count; i++) {
		if (!held.holders[i].gone)
			ibsa_release(held.holders[i].handle);
		cond_resched();
	}
	kvfree(held.holders);
	memset(&held, 0, sizeof(held));
	probe_say("released");
	return 0;
}

/* From now on, each callback releases its own handle. */
int probe_quit(const struct probe_options *options)
{
	guard(mutex)(&lock);
	held.quitting = true;
	probe_say("quitting");
	return 0;
}

/* Releases what is held, and makes room for "n" handles. */
static int start_over(const struct probe_options *options)
{
	probe_release(options);
	held.holders = kvcalloc(options->n, sizeof(*held.holders), GFP_KERNEL);
	return options->n && held.holders ? 0 : -ENOMEM;
}

/* Returns whether @handle is one. */
static bool keep(struct ibsa_handle *handle)
{
	if (IS_ERR(handle)) {
		probe_say("ret=%pe", handle);
		return false;
	}
	held.holders[held.count++].handle = handle;
	probe_say("ret=0");
	return true;
}

/* With "hosts", the "n" watches go round that many destinations for each of "services". */
int probe_watch(const struct probe_options *options)
{
	union ib_gid *gids __free(array) = options->hosts ? probe_gids(options) : NULL;
	struct ibsa_dest dest = options->dest;
	int err = options->hosts && !gids ? -ENXIO : start_over(options);

	while (!err && held.count < options->n) {
		if (gids)
			dest.dgid = gids[held.count % options->hosts];
		if (gids && options->services) {
			dest.flags |= IBSA_DEST_SERVICE_ID;
			dest.service_id = 1 + held.count / options->hosts % options->services;
		}
		if (!keep(ibsa_watch_path(options->device, options->port, &dest, heard_ah,
					  &held.holders[held.count])))
			break;
		cond_resched();
	}
	return err;
}

int probe_subscribe(const struct probe_options *options)
{
	int err = start_over(options);

	if (!err)
		keep(ibsa_subscribe(options->device, options->port, options->trap, heard_notice,
				    held.holders));
	return err;
}

/* Joins "dgid", if it is faster than the code "rate" and has the code "mtu". */
int probe_join(const struct probe_options *options)
{
	struct ib_sa_mcmember_rec rec = {
		.mgid = options->dest.dgid,
		.pkey = cpu_to_be16(options->dest.pkey),
		.rate_selector = IB_SA_GT,
		.rate = options->rate,
		.mtu = options->mtu,
	};
	ib_sa_comp_mask mask = 0;
	int err = start_over(options);

	if (options->rate)
		mask |= IB_SA_MCMEMBER_REC_RATE_SELECTOR | IB_SA_MCMEMBER_REC_RATE;
	if (options->mtu)
		mask |= IB_SA_MCMEMBER_REC_MTU;
	if (options->dest.pkey)
		mask |= IB_SA_MCMEMBER_REC_PKEY;
	if (!err)
		keep(ibsa_join(options->device, options->port, &rec, mask, heard_group, held.holders));
	return err;
}

int probe_heard(const struct probe_options *options)
{
	guard(mutex)(&lock);
	probe_say("calls=%u failures=%u good=%u late=%u %s", held.calls, held.failures, held.good,
		  held.late, held.last);
	return 0;
}
