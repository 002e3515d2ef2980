// SPDX-License-Identifier: GPL-2.0
/* A burst of path queries to both clients, and what each makes of it. */

#include "probe.h"

struct answer {
	int status;
	struct sa_path_rec rec;
};

static void take(int status, struct sa_path_rec *rec, unsigned int count, void *context)
{
	struct answer *answer = context;

	answer->status = status;
	if (!status)
		memcpy(&answer->rec, rec, sizeof(*rec));
}

static void ask_all(const struct probe_options *options, typeof(ib_sa_path_rec_get) *get,
		    struct ib_sa_client *client, struct answer *answers)
{
	struct ib_sa_query *query;
	struct sa_path_rec rec;
	ib_sa_comp_mask mask = probe_question(options, &rec);
	u32 i;

	for (i = 0; i < options->n; i++) {
		int id = get(client, options->device, options->port, &rec, mask, options->timeout,
			     GFP_KERNEL, take, &answers[i], &query);

		if (id < 0)
			answers[i].status = id;
		be16_add_cpu(&rec.ib.dlid, 1);
	}
}

/*
 * Asks for "dgid", or for "n" LIDs from "dlid" on. ibsa asks once the kernel's client is through,
 * or with "together" at the same time. "missing" counts the paths that only the kernel got.
 */
int probe_parity(const struct probe_options *options)
{
	struct answer *theirs __free(kvfree) = kvcalloc(options->n, sizeof(*theirs), GFP_KERNEL);
	struct answer *ours __free(kvfree) = kvcalloc(options->n, sizeof(*ours), GFP_KERNEL);
	u32 i, kernel = 0, ibsa = 0, missing = 0, differing = 0;
	struct ib_sa_client client;
	int error = 0;

	if (!theirs || !ours)
		return -ENOMEM;
	ib_sa_register_client(&client);
	ask_all(options, ib_sa_path_rec_get, &client, theirs);
	if (!options->together) {
		ib_sa_unregister_client(&client);
		ib_sa_register_client(&client);
	}
	ask_all(options, ibsa_path_rec_get, &client, ours);
	ib_sa_unregister_client(&client);

	for (i = 0; i < options->n; i++) {
		kernel += !theirs[i].status;
		ibsa += !ours[i].status;
		error = ours[i].status ?: error;
		if (theirs[i].status)
			continue;
		if (ours[i].status)
			missing++;
		else if (memcmp(&ours[i].rec, &theirs[i].rec, sizeof(ours[i].rec)))
			differing++;
	}
	probe_say("kernel=%u ibsa=%u missing=%u differing=%u error=%pe", kernel, ibsa, missing,
		  differing, ERR_PTR(error));
	return 0;
}
