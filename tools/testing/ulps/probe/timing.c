// SPDX-License-Identifier: GPL-2.0
/* One sample of a benchmark each: the nanoseconds that "n" calls take. */

#include <linux/workqueue.h>

#include "probe.h"

static int say_time(u64 start, int err)
{
	probe_say("ns=%llu", ktime_get_ns() - start);
	return err;
}

/* From "sgid", with a GRH if "grh" is given. */
int probe_time_ah(const struct probe_options *options)
{
	struct rdma_ah_attr attr;
	struct sa_path_rec rec;
	int err = 0;
	u64 start;
	u32 i;

	probe_question(options, &rec);
	rec.hop_limit = !!(options->dest.flags & IBSA_DEST_GRH);
	start = ktime_get_ns();
	for (i = 0; i < options->n && !err; i++) {
		if (options->kernel)
			err = ib_init_ah_attr_from_path(options->device, options->port, &rec, &attr, NULL);
		else
			err = ibsa_init_ah_attr_from_path(options->device, options->port, &rec, &attr, NULL);
		rdma_destroy_ah_attr(&attr);
	}
	return say_time(start, err);
}

struct hitter {
	struct work_struct work;
	const struct probe_options *options;
	const union ib_gid *gids;
	int err;
};

static void hit(struct work_struct *work)
{
	struct hitter *hitter = container_of(work, struct hitter, work);
	const struct probe_options *options = hitter->options;
	struct ibsa_dest dest = { .flags = options->services ? IBSA_DEST_SERVICE_ID : 0 };
	u32 i, host = 0, service = 0;
	struct ibsa_ah ah;
	int err = 0;

	for (i = 0; i < options->n; i++) {
		dest.dgid = hitter->gids[host];
		dest.service_id = service + 1;
		if (options->like[0])
			err = ibsa_resolve_ah_wait(options->device, options->port, &dest, options->timeout, &ah);
		else
			err = ibsa_resolve_ah(options->device, options->port, &dest, &ah);
		if (err)
			break;
		rdma_destroy_ah_attr(&ah.attr);
		if (++host == options->hosts) {
			host = 0;
			service = service + 1 < options->services ? service + 1 : 0;
		}
	}
	hitter->err = err;
}

/*
 * Goes round "hosts" destinations for each of "services", on a second CPU too with "spread". A miss
 * fails, but for like=wait, which fills the cache.
 */
int probe_time_hits(const struct probe_options *options)
{
	union ib_gid *gids __free(array) = probe_gids(options);
	struct hitter hitters[2];
	u32 cpu, cpus = options->spread ? 2 : 1;
	int err = 0;
	u64 start;

	if (!options->hosts || !gids || num_online_cpus() < cpus)
		return -EINVAL;
	start = ktime_get_ns();
	for (cpu = 0; cpu < cpus; cpu++) {
		hitters[cpu] = (struct hitter){ .options = options, .gids = gids };
		INIT_WORK_ONSTACK(&hitters[cpu].work, hit);
		queue_work_on(cpu, system_long_wq, &hitters[cpu].work);
	}
	for (cpu = 0; cpu < cpus; cpu++) {
		flush_work(&hitters[cpu].work);
		destroy_work_on_stack(&hitters[cpu].work);
		err = err ?: hitters[cpu].err;
	}
	return say_time(start, err);
}

static void note_failure(int status, struct sa_path_rec *rec, ibsa_path_count_t count, void *context)
{
	if (status)
		WRITE_ONCE(*(int *)context, status);
}

/* Asks for the paths to "hosts" destinations in turn, "every" at once, and waits for each callback. */
int probe_time_queries(const struct probe_options *options)
{
	union ib_gid *gids __free(array) = probe_gids(options);
	struct ib_sa_client client;
	struct ib_sa_query *query;
	struct sa_path_rec rec;
	ib_sa_comp_mask mask = probe_question(options, &rec);
	int id, err = 0;
	u32 i = 0;
	u64 start;

	if (!options->hosts || !gids || !options->every)
		return -EINVAL;
	start = ktime_get_ns();
	while (i < options->n && !err) {
		ib_sa_register_client(&client);
		do {
			rec.dgid = gids[i % options->hosts];
			id = (options->kernel ? ib_sa_path_rec_get : ibsa_path_rec_get)(
				&client, options->device, options->port, &rec, mask,
				options->timeout, GFP_KERNEL, note_failure, &err, &query);
			note_failure(min(id, 0), NULL, 0, &err);
		} while (++i % options->every);
		ib_sa_unregister_client(&client);
	}
	return say_time(start, err);
}

int probe_time_prefetch(const struct probe_options *options)
{
	u64 start = ktime_get_ns();
	int count = ibsa_prefetch(options->device, options->port, &options->dest, options->timeout);

	return say_time(start, min(count, 0));
}
