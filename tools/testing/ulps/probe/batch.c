// SPDX-License-Identifier: GPL-2.0
/*
 * A batch of path queries that outlasts its command. Like IPoIB, it submits and
 * cancels under the lock that its callback takes.
 */

#include "probe.h"

struct query {
	struct ib_sa_query *query;
	int id;
	bool over;
};

static DEFINE_SPINLOCK(lock);
static struct {
	struct ib_sa_client client;
	struct query *queries;
	u32 submitted, ok, served, cancelled, failed;
	int refusal, error;
	struct sa_path_rec last;
} batch;

static void answered(int status, struct sa_path_rec *rec, ibsa_path_count_t count, void *context)
{
	struct query *query = context;

	might_sleep();
	guard(spinlock_irqsave)(&lock);
	WARN(query->over, "a callback ran twice");
	WARN(!query->query, "a callback ran before its query was stored");
	query->over = true;
	if (status == -EINTR) {
		batch.cancelled++;
	} else if (status) {
		batch.failed++;
		batch.error = status;
	} else {
		WARN(count != 1 || !sa_path_get_dlid(rec), "a record is not the callback's own");
		batch.ok++;
		batch.served += probe_is_served(rec);
		batch.last = *rec;
		memset(rec, 0, sizeof(*rec));
	}
}

/* Cancels queries that are over too, as a late caller would. */
static void cancel_each(u32 step)
{
	u32 i;

	for (i = 0; i < batch.submitted; i += step) {
		guard(spinlock_irqsave)(&lock);
		ibsa_cancel_query(batch.queries[i].id, batch.queries[i].query);
	}
}

void probe_end_batch(void)
{
	if (!batch.queries)
		return;
	cancel_each(1);
	ib_sa_unregister_client(&batch.client);
	WARN(batch.ok + batch.cancelled + batch.failed != batch.submitted, "a callback was lost");
	kvfree(batch.queries);
	memset(&batch, 0, sizeof(batch));
}

static void submit(const struct probe_options *options, struct sa_path_rec *rec,
		   ib_sa_comp_mask mask)
{
	struct query *query = &batch.queries[batch.submitted];

	query->id = (options->kernel ? ib_sa_path_rec_get : ibsa_path_rec_get)(
		&batch.client, options->device, options->port, rec, mask, options->timeout,
		GFP_ATOMIC, answered, query, &query->query);
	if (query->id < 0)
		batch.refusal = query->id;
	else
		batch.submitted++;
	be16_add_cpu(&rec->ib.dlid, options->spread);
}

/*
 * With "spread", each query is for the next LID. With "together", no callback gets
 * through before the last query is submitted.
 */
int probe_query(const struct probe_options *options)
{
	struct sa_path_rec rec;
	ib_sa_comp_mask mask = probe_question(options, &rec);

	probe_end_batch();
	batch.queries = kvcalloc(options->n, sizeof(*batch.queries), GFP_KERNEL);
	if (!batch.queries)
		return -ENOMEM;
	ib_sa_register_client(&batch.client);
	while (batch.submitted < options->n && !batch.refusal) {
		cond_resched();
		guard(spinlock_irqsave)(&lock);
		do
			submit(options, &rec, mask);
		while (options->together && batch.submitted < options->n && !batch.refusal);
	}
	return probe_results(options);
}

int probe_cancel(const struct probe_options *options)
{
	cancel_each(options->every ?: 1);
	return probe_results(options);
}

int probe_results(const struct probe_options *options)
{
	u8 wire[64] = {};

	guard(spinlock_irqsave)(&lock);
	ib_sa_pack_path(&batch.last, wire);
	probe_say("submitted=%u refusal=%pe pending=%u ok=%u served=%u cancelled=%u failed=%u error=%pe dgid=%pI6c dlid=%u sl=%u pkey=%#x record=%64phN",
		  batch.submitted, ERR_PTR(batch.refusal),
		  batch.submitted - batch.ok - batch.cancelled - batch.failed, batch.ok,
		  batch.served, batch.cancelled, batch.failed, ERR_PTR(batch.error), &batch.last.dgid,
		  be32_to_cpu(sa_path_get_dlid(&batch.last)), batch.last.sl,
		  be16_to_cpu(batch.last.pkey), wire);
	return 0;
}
