// SPDX-License-Identifier: GPL-2.0
/* The same questions to the SA through both clients. */

#include "probe.h"

#define TIMEOUT_MS 30000

#define BY_LID (IB_SA_PATH_REC_SGID | IB_SA_PATH_REC_DLID | IB_SA_PATH_REC_NUMB_PATH)
#define BY_GID (IB_SA_PATH_REC_SGID | IB_SA_PATH_REC_DGID | IB_SA_PATH_REC_NUMB_PATH)
#define IPOIB (BY_GID | IB_SA_PATH_REC_PKEY | IB_SA_PATH_REC_TRAFFIC_CLASS)
#define SRP (BY_GID | IB_SA_PATH_REC_PKEY | IB_SA_PATH_REC_SERVICE_ID)
#define RDMA_CM (SRP | IB_SA_PATH_REC_REVERSIBLE | IB_SA_PATH_REC_QOS_CLASS)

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

/* Returns 1 if both get the same path, which is then in @rec, and 0 if both hear of none. */
static int compare(struct ib_device *device, u32 port, struct sa_path_rec *rec, ib_sa_comp_mask mask)
{
	struct answer ours = { -EINPROGRESS }, theirs = { -EINPROGRESS };
	struct ib_sa_query *query;
	struct ib_sa_client client;
	int our_id, their_id;

	ib_sa_register_client(&client);
	our_id = ibsa_path_rec_get(&client, device, port, rec, mask, TIMEOUT_MS, GFP_KERNEL, take,
				   &ours, &query);
	their_id = ib_sa_path_rec_get(&client, device, port, rec, mask, TIMEOUT_MS, GFP_KERNEL,
				      take, &theirs, &query);
	ib_sa_unregister_client(&client);

	/* The kernel has one errno for every status. */
	if (ours.status == -ENXIO && theirs.status == -EINVAL)
		return 0;
	if (!ours.status && !theirs.status && !memcmp(&ours.rec, &theirs.rec, sizeof(*rec))) {
		*rec = ours.rec;
		return 1;
	}
	probe_say("LID %u, mask %#llx: ibsa gave %d, %d and the kernel %d, %d",
		   be16_to_cpu(rec->ib.dlid), be64_to_cpu(mask), our_id, ours.status, their_id,
		   theirs.status);
	print_hex_dump(KERN_INFO, "ibsa   ", DUMP_PREFIX_OFFSET, 32, 1, &ours.rec, sizeof(*rec), false);
	print_hex_dump(KERN_INFO, "kernel ", DUMP_PREFIX_OFFSET, 32, 1, &theirs.rec, sizeof(*rec), false);
	return -EDOM;
}

/*
 * Asks for each LID from 1 to the argument. A port is then asked for by its GID, with ever
 * narrower masks that ibsa may serve from its cache.
 */
int probe_lids(struct ib_device *device, u32 port, const char *arguments)
{
	static const ib_sa_comp_mask masks[] = { BY_GID, IPOIB, SRP, RDMA_CM };
	unsigned int lid, last, lids = 0, ports = 0;
	union ib_gid own, previous = {};
	int i, ret;

	if (sscanf(arguments, "%u", &last) != 1)
		return -EINVAL;
	ret = rdma_query_gid(device, port, 0, &own);
	probe_switch_service(false);
	for (lid = 1; lid <= last && ret >= 0; lid++) {
		struct sa_path_rec rec = { .sgid = own, .numb_path = 1, .ib.dlid = cpu_to_be16(lid) };

		ret = compare(device, port, &rec, BY_LID);
		lids += ret > 0;
		if (ret <= 0 || !memcmp(&rec.dgid, &previous, sizeof(previous)))
			continue;
		previous = rec.dgid;
		for (i = 0; i < ARRAY_SIZE(masks) && ret > 0; i++) {
			rec.numb_path = 1;
			rec.service_id = cpu_to_be64(lid + i);
			ret = compare(device, port, &rec, masks[i]);
		}
		ports += ret > 0;
	}
	probe_switch_service(true);
	if (ret < 0)
		return ret;
	probe_say("lids=%u ports=%u", lids, ports);
	return 0;
}
