// SPDX-License-Identifier: GPL-2.0
/* Samples of what it costs a port's worker to keep its paths and watches true. */

#include <linux/kthread.h>

#include "probe.h"

#define PATIENCE (120 * HZ)

static void ignore(int status, const struct ibsa_ah *ah, void *context)
{
}

/* Sends a query through the worker, behind what that has to do. */
static int round_trip(const struct probe_options *options, const struct ibsa_dest *dest,
		      void (*callback)(int, const struct ibsa_ah *, void *), void *context)
{
	struct ib_sa_client client;
	struct ib_sa_query *query;
	int id;

	ib_sa_register_client(&client);
	id = ibsa_resolve_ah_async(&client, options->device, options->port, dest, options->timeout,
				   GFP_KERNEL, callback, context, &query);
	ib_sa_unregister_client(&client);
	return min(id, 0);
}

/* Caches "dlid" and invalidates it, "n" times. The clock runs until the worker is free again. */
int probe_time_invalidate(const struct probe_options *options)
{
	const struct ibsa_dest cached = { .dlid = 1, .flags = IBSA_DEST_LID };
	int err = round_trip(options, &cached, ignore, NULL);
	u64 start, sum = 0;
	u32 i;

	ibsa_invalidate(options->device, options->port, &options->dest);
	for (i = 0; i < options->n && !err; i++) {
		err = round_trip(options, &options->dest, ignore, NULL);
		start = ktime_get_ns();
		if (ibsa_invalidate(options->device, options->port, &options->dest) < 1)
			err = -ENOENT;
		err = err ?: round_trip(options, &cached, ignore, NULL);
		sum += ktime_get_ns() - start;
	}
	probe_say("ns=%llu", sum);
	return err;
}

static struct {
	struct ibsa_handle *handle;
	struct completion start, end;
	u32 left;
} notices;

static void count_notice(int status, const struct ibsa_notice *notice, void *context)
{
	wait_for_completion(&notices.start);
	if (!status && !--notices.left)
		complete(&notices.end);
}

static void end_notices(void)
{
	if (!notices.handle)
		return;
	complete_all(&notices.start);
	ibsa_release(notices.handle);
	notices.handle = NULL;
}

/* Stops the worker at the next notice of "trap", so that "n" of them can queue up. */
int probe_gather_notices(const struct probe_options *options)
{
	struct ibsa_handle *handle;

	end_notices();
	init_completion(&notices.start);
	init_completion(&notices.end);
	notices.left = options->n;
	handle = ibsa_subscribe(options->device, options->port, options->trap, count_notice, NULL);
	if (IS_ERR(handle))
		return PTR_ERR(handle);
	notices.handle = handle;
	probe_say("gathering");
	return 0;
}

/* Lets the worker go on. The clock runs until it has taken the notices and is free again. */
int probe_time_notices(const struct probe_options *options)
{
	u64 start = ktime_get_ns();
	int err = -ETIMEDOUT;

	if (!notices.handle)
		return -EINVAL;
	complete_all(&notices.start);
	if (wait_for_completion_timeout(&notices.end, PATIENCE))
		err = round_trip(options, &options->dest, ignore, NULL);
	probe_say("ns=%llu", ktime_get_ns() - start);
	end_notices();
	return err;
}

static struct {
	struct task_struct *task;
	struct probe_options options;
	u64 due, worst;
	u32 timeouts;
} metronome;

static void note_lateness(int status, const struct ibsa_ah *ah, void *context)
{
	u64 now = ktime_get_ns();

	metronome.timeouts += status == -ETIMEDOUT;
	if (now > metronome.due)
		metronome.worst = max(metronome.worst, now - metronome.due);
}

static int tick(void *unused)
{
	const struct probe_options *options = &metronome.options;

	while (!kthread_should_stop()) {
		metronome.due = ktime_get_ns() + options->timeout * NSEC_PER_MSEC;
		if (round_trip(options, &options->dest, note_lateness, NULL))
			schedule_timeout_interruptible(1);
	}
	return 0;
}

static void end_metronome(void)
{
	if (metronome.task)
		kthread_stop(metronome.task);
	metronome.task = NULL;
}

/* Lets one query after the other for "dgid" time out. The adapter must stay until "lateness". */
int probe_metronome(const struct probe_options *options)
{
	struct task_struct *task;

	end_metronome();
	metronome = (typeof(metronome)){ .options = *options };
	task = kthread_run(tick, NULL, "metronome");
	if (IS_ERR(task))
		return PTR_ERR(task);
	metronome.task = task;
	probe_say("ticking");
	return 0;
}

/* Stops the metronome, and says how long after its deadline a callback came at worst. */
int probe_lateness(const struct probe_options *options)
{
	end_metronome();
	probe_say("ns=%llu timeouts=%u", metronome.worst, metronome.timeouts);
	return 0;
}

void probe_end_upkeep(void)
{
	end_notices();
	end_metronome();
}
