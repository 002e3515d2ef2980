// SPDX-License-Identifier: GPL-2.0
/* One watch, subscription or membership, and what its callback has heard. */

#include "probe.h"

static struct ibsa_handle *handle;
static DEFINE_MUTEX(lock);
static u32 calls, failures;
static char last[160];

static void heard_ah(int status, const struct ibsa_ah *ah, void *context)
{
	guard(mutex)(&lock);
	calls++;
	failures += !!status;
	probe_describe(last, sizeof(last), status, ah);
}

static void heard_group(int status, const struct ib_sa_mcmember_rec *group,
			const struct ibsa_ah *ah, void *context)
{
	WARN_ON(!status && rdma_ah_get_dlid(&ah->attr) != be16_to_cpu(group->mlid));
	heard_ah(status, ah, context);
}

static void heard_notice(int status, const struct ibsa_notice *notice, void *context)
{
	if (status) {
		heard_ah(status, NULL, context);
		return;
	}
	guard(mutex)(&lock);
	calls++;
	snprintf(last, sizeof(last), "ret=0 trap=%u gid=%pI6", notice->trap, &notice->gid);
}

int probe_release(const struct probe_options *options)
{
	ibsa_release(handle);
	handle = NULL;
	calls = failures = last[0] = 0;
	probe_say("released");
	return 0;
}

static int keep(struct ibsa_handle *new)
{
	handle = new;
	if (IS_ERR(new))
		probe_say("ret=%pe", new);
	else
		probe_say("ret=0");
	return 0;
}

int probe_watch(const struct probe_options *options)
{
	probe_release(options);
	return keep(ibsa_watch_path(options->device, options->port, &options->dest, heard_ah, NULL));
}

int probe_subscribe(const struct probe_options *options)
{
	probe_release(options);
	return keep(ibsa_subscribe(options->device, options->port, options->trap, heard_notice, NULL));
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

	if (options->rate)
		mask |= IB_SA_MCMEMBER_REC_RATE_SELECTOR | IB_SA_MCMEMBER_REC_RATE;
	if (options->mtu)
		mask |= IB_SA_MCMEMBER_REC_MTU;
	if (options->dest.pkey)
		mask |= IB_SA_MCMEMBER_REC_PKEY;
	probe_release(options);
	return keep(ibsa_join(options->device, options->port, &rec, mask, heard_group, NULL));
}

int probe_heard(const struct probe_options *options)
{
	guard(mutex)(&lock);
	probe_say("calls=%u failures=%u %s", calls, failures, last);
	return 0;
}
