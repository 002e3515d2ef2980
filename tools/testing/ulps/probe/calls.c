// SPDX-License-Identifier: GPL-2.0
/* Calls that are over when their command is. */

#include "probe.h"

static void say_services(int status, struct sa_service_rec *recs, unsigned int count, void *context)
{
	if (status)
		probe_say("ret=%pe", ERR_PTR(status));
	else
		probe_say("ret=0 count=%u id=%#llx gid=%pI6c name=%.64s", count,
			  be64_to_cpu(recs[count - 1].id), recs[count - 1].gid, recs[count - 1].name);
}

/* The kernel's client of an older Linux has no service records. */
#ifdef NO_SERVICE_REC_GET
#define ib_sa_service_rec_get ((typeof(&ibsa_service_rec_get))NULL)
#endif

/* Asks for the port's own service with an ID, or else for all. */
int probe_services(const struct probe_options *options)
{
	struct sa_service_rec rec = {
		.id = cpu_to_be64(options->dest.service_id),
		.pkey = cpu_to_be16(IB_DEFAULT_PKEY_FULL),
		.name = "probe",
	};
	ib_sa_comp_mask mask = IB_SA_SERVICE_REC_SERVICE_ID | IB_SA_SERVICE_REC_SERVICE_GID |
			       IB_SA_SERVICE_REC_SERVICE_PKEY | IB_SA_SERVICE_REC_SERVICE_NAME;
	typeof(&ibsa_service_rec_get) get = options->kernel ? ib_sa_service_rec_get :
							      ibsa_service_rec_get;
	struct ib_sa_client client;
	struct ib_sa_query *query;
	int id;

	if (!get)
		return -EOPNOTSUPP;
	rdma_query_gid(options->device, options->port, 0, (union ib_gid *)rec.gid);
	ib_sa_register_client(&client);
	id = get(&client, options->device, options->port, &rec, rec.id ? mask : 0, options->timeout,
		 GFP_KERNEL, say_services, NULL, &query);
	ib_sa_unregister_client(&client);
	return min(id, 0);
}

static void say_guids(int status, struct ib_sa_guidinfo_rec *rec, void *context)
{
	if (status)
		probe_say("ret=%pe", ERR_PTR(status));
	else
		probe_say("ret=0 lid=%u guids=%64phN", be16_to_cpu(rec->lid), rec->guid_info_list);
}

/* Gets the first block of the port with "dlid". */
int probe_guids(const struct probe_options *options)
{
	struct ib_sa_guidinfo_rec rec = { .lid = cpu_to_be16(options->dest.dlid) };
	struct ib_sa_client client;
	struct ib_sa_query *query;
	int id;

	ib_sa_register_client(&client);
	id = (options->kernel ? ib_sa_guid_info_rec_query : ibsa_guid_info_rec_query)(
		&client, options->device, options->port, &rec,
		IB_SA_GUIDINFO_REC_LID | IB_SA_GUIDINFO_REC_BLOCK_NUM, IB_MGMT_METHOD_GET,
		options->timeout, GFP_KERNEL, say_guids, NULL, &query);
	ib_sa_unregister_client(&client);
	return min(id, 0);
}

static void say_ah(int status, const struct ibsa_ah *ah, void *context)
{
	char text[160];

	probe_describe(text, sizeof(text), status, ah);
	probe_say("%s", text);
}

/* "like" is wait, async, or else the form for any context, which runs with interrupts off. */
int probe_resolve(const struct probe_options *options)
{
	struct ib_sa_client client;
	struct ib_sa_query *query;
	struct ibsa_ah ah;
	int ret;

	if (!strcmp(options->like, "async")) {
		ib_sa_register_client(&client);
		ret = ibsa_resolve_ah_async(&client, options->device, options->port, &options->dest,
					    options->timeout, GFP_KERNEL, say_ah, NULL, &query);
		ib_sa_unregister_client(&client);
		if (ret >= 0)
			return 0;
	} else if (!strcmp(options->like, "wait")) {
		ret = ibsa_resolve_ah_wait(options->device, options->port, &options->dest,
					   options->timeout, &ah);
	} else {
		guard(irqsave)();
		ret = ibsa_resolve_ah(options->device, options->port, &options->dest, &ah);
	}
	say_ah(ret, ret ? NULL : &ah, NULL);
	if (!ret)
		rdma_destroy_ah_attr(&ah.attr);
	return 0;
}

struct tally {
	u32 paths, handles, errors;
};

static void count_path(const struct ibsa_path *path, void *context)
{
	struct tally *tally = context;

	tally->paths += !path->status;
	tally->errors += !!path->status;
	tally->handles += path->ah && rdma_ah_get_dlid(&path->ah->attr) == be16_to_cpu(path->rec.ib.dlid);
}

/* Finds at most "n" paths to "dgid", and to a GID that nobody has. */
int probe_multipath(const struct probe_options *options)
{
	union ib_gid dgids[] = { options->dest.dgid, options->dest.dgid };
	struct ibsa_path_search want = { .dgids = dgids, .num_dgids = 2, .max_paths = options->n };
	struct tally tally = {};
	int ret;

	dgids[1].raw[8] ^= 0x40;
	ret = ibsa_multipath(options->device, options->port, &want, options->timeout, count_path, &tally);
	probe_say("ret=%d paths=%u handles=%u errors=%u", ret, tally.paths, tally.handles, tally.errors);
	return 0;
}

int probe_lookup(const struct probe_options *options)
{
	struct ibsa_identity who;
	int ret = ibsa_lookup(options->device, options->port, &options->dest, options->timeout, &who);

	if (ret)
		probe_say("ret=%pe", ERR_PTR(ret));
	else
		probe_say("ret=0 gid=%pI6 base_lid=%u lmc=%u node_type=%u description=%s", &who.gid,
			  who.base_lid, who.lmc, who.node_type, who.description);
	return 0;
}
