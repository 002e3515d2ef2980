// SPDX-License-Identifier: GPL-2.0
/* A burst of path queries to both clients, and what each makes of it. */

#include <linux/file.h>
#include <linux/fs.h>

#include "probe.h"

struct answer {
	int status;
	struct sa_path_rec rec;
};

static void take(int status, struct sa_path_rec *rec, ibsa_path_count_t count, void *context)
{
	struct answer *answer = context;

	answer->status = status;
	if (!status)
		memcpy(&answer->rec, rec, sizeof(*rec));
}

static void ask_all(const struct probe_options *options, const union ib_gid *gids,
		    typeof(ib_sa_path_rec_get) *get, struct ib_sa_client *client,
		    struct answer *answers)
{
	struct ib_sa_query *query;
	struct sa_path_rec rec;
	ib_sa_comp_mask mask = probe_question(options, &rec);
	u32 i;
	int id;

	for (i = 0; i < options->n; i++) {
		if (gids)
			rec.dgid = gids[i % options->hosts];
		id = get(client, options->device, options->port, &rec, mask, options->timeout,
			 GFP_KERNEL, take, &answers[i], &query);
		if (id < 0)
			answers[i].status = id;
		be16_add_cpu(&rec.ib.dlid, 1);
		be64_add_cpu(&rec.service_id, !gids);
	}
}

/* The oracle must ask the SA. The switch bears only on the queries that are submitted after it. */
void probe_switch_service(bool on)
{
	loff_t position = 0;
	struct file *file;

	/* This is within a write to sysfs. Nesting them matters only if sysfs could be frozen. */
	lockdep_off();
	file = filp_open("/sys/module/ibsa/parameters/local_service", O_WRONLY, 0);
	WARN_ON(IS_ERR(file) || kernel_write(file, on ? "Y" : "N", 1, &position) != 1);
	if (!IS_ERR(file))
		fput(file);
	lockdep_on();
}

/* ib_core sets only some fields of the record that it makes of a local service's answer. */
static bool differ(struct sa_path_rec *ours, struct sa_path_rec *theirs)
{
	u8 wire[2][64] = {};

	if (!probe_is_served(ours))
		return memcmp(ours, theirs, sizeof(*ours));
	ib_sa_pack_path(ours, wire[0]);
	ib_sa_pack_path(theirs, wire[1]);
	return ours->rec_type != theirs->rec_type || memcmp(wire[0], wire[1], sizeof(wire[0]));
}

/*
 * Asks "n" times: for each of "hosts" in turn, for the LIDs from "dlid" on, or for "dgid" with the
 * services from "service" on. ibsa asks once the kernel's client is through, or with "together" at
 * the same time. It does so by its twin, or with "kernel" as that client's local service. "missing"
 * counts the paths that only the kernel got.
 */
int probe_parity(const struct probe_options *options)
{
	struct answer *theirs __free(array) = kvcalloc(options->n, sizeof(*theirs), GFP_KERNEL);
	struct answer *ours __free(array) = kvcalloc(options->n, sizeof(*ours), GFP_KERNEL);
	union ib_gid *gids __free(array) = options->hosts ? probe_gids(options) : NULL;
	u32 i, kernel = 0, ibsa = 0, served = 0, missing = 0, differing = 0;
	struct ib_sa_client client;
	int error = 0;

	if (!theirs || !ours || (options->hosts && !gids))
		return -ENOMEM;
	probe_switch_service(false);
	ib_sa_register_client(&client);
	ask_all(options, gids, ib_sa_path_rec_get, &client, theirs);
	if (!options->together) {
		ib_sa_unregister_client(&client);
		ib_sa_register_client(&client);
	}
	probe_switch_service(options->kernel);
	ask_all(options, gids, options->kernel ? ib_sa_path_rec_get : ibsa_path_rec_get, &client, ours);
	ib_sa_unregister_client(&client);
	probe_switch_service(true);

	for (i = 0; i < options->n; i++) {
		WARN(probe_is_served(&theirs[i].rec), "the oracle did not ask the SA");
		kernel += !theirs[i].status;
		ibsa += !ours[i].status;
		served += probe_is_served(&ours[i].rec);
		error = ours[i].status ?: error;
		if (theirs[i].status)
			continue;
		if (ours[i].status)
			missing++;
		else if (differ(&ours[i].rec, &theirs[i].rec))
			differing++;
	}
	probe_say("kernel=%u ibsa=%u served=%u missing=%u differing=%u error=%pe", kernel, ibsa,
		  served, missing, differing, ERR_PTR(error));
	return 0;
}
