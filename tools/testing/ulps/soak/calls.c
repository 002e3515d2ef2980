// SPDX-License-Identifier: GPL-2.0
/* Every call of the C API, with a warning for each broken promise. */

#include "soak.h"

static void finish(struct query *query, int status, const void *result)
{
	WARN(!status != !!result, "status %d with result %p", status, result);
	might_sleep();
	guard(spinlock_irqsave)(&query->caller->lock);
	WARN(!query->pending, "a callback ran twice");
	query->pending = false;
	soak_count(query->call, status);
}

static void got_path(int status, struct sa_path_rec *rec, ibsa_path_count_t count, void *query)
{
	/* The record is the callback's to change. */
	if (rec) {
		WARN(!rec->ib.dlid, "a path has no DLID");
		memset(rec, 0, sizeof(*rec));
	}
	finish(query, status, rec);
}

static void got_services(int status, struct sa_service_rec *rec, unsigned int count, void *query)
{
	finish(query, status, rec);
}

static void got_guids(int status, struct ib_sa_guidinfo_rec *rec, void *query)
{
	finish(query, status, rec);
}

/* Takes and drops the GID reference, as a caller who keeps the attributes does. */
static void borrow(const struct ibsa_ah *ah)
{
	struct rdma_ah_attr copy;

	if (!ah)
		return;
	WARN(!rdma_ah_get_dlid(&ah->attr), "an AH has no DLID");
	rdma_copy_ah_attr(&copy, &ah->attr);
	rdma_destroy_ah_attr(&copy);
}

static void got_ah(int status, const struct ibsa_ah *ah, void *query)
{
	borrow(ah);
	finish(query, status, ah);
}

static int submit(struct query *query, const struct ends *ends)
{
	/* Some time out at once, and perhaps before the call returns. */
	unsigned long timeout = get_random_u32_below(16) ? TIMEOUT_MS : 1;
	struct sa_path_rec path = { .sgid = ends->own, .dgid = ends->dest.dgid, .numb_path = 1 };
	struct ib_sa_guidinfo_rec guids = { .lid = cpu_to_be16(ends->dest.dlid) };
	struct ib_sa_client *client = &query->caller->client;
	struct sa_service_rec service = {};

	switch (query->call) {
	case CALL_path_rec_get:
		return ibsa_path_rec_get(client, ends->device, 1, &path,
					 IB_SA_PATH_REC_SGID | IB_SA_PATH_REC_DGID |
					 IB_SA_PATH_REC_NUMB_PATH, timeout, GFP_ATOMIC, got_path,
					 query, &query->pointer);
	case CALL_service_rec_get:
		return ibsa_service_rec_get(client, ends->device, 1, &service,
					    IB_SA_SERVICE_REC_SERVICE_ID, timeout, GFP_ATOMIC,
					    got_services, query, &query->pointer);
	case CALL_guid_info_rec_query:
		return ibsa_guid_info_rec_query(client, ends->device, 1, &guids,
						IB_SA_GUIDINFO_REC_LID | IB_SA_GUIDINFO_REC_BLOCK_NUM,
						IB_MGMT_METHOD_GET, timeout, GFP_ATOMIC, got_guids,
						query, &query->pointer);
	default:
		return ibsa_resolve_ah_async(client, ends->device, 1, &ends->dest, timeout,
					     GFP_ATOMIC, got_ah, query, &query->pointer);
	}
}

static void ask(struct caller *caller, enum call call, const struct ends *ends)
{
	struct query *query = &caller->queries[get_random_u32_below(QUERIES)];

	guard(spinlock_irqsave)(&caller->lock);
	/* The query may be long over, and its pointer dangling. */
	if (query->pointer)
		ibsa_cancel_query(query->id, query->pointer);
	if (query->pending)
		return;
	*query = (struct query){ .caller = caller, .call = call };
	query->id = submit(query, ends);
	query->pending = query->id >= 0;
	if (!query->pending)
		soak_count(call, query->id);
	else if (!get_random_u32_below(8))
		ibsa_cancel_query(query->id, query->pointer);
}

static void put_holding(struct holding *holding)
{
	if (refcount_dec_and_test(&holding->users))
		kfree(holding);
}

/* Returns whether the handle was still there. */
static bool release_handle(struct holding *holding)
{
	struct ibsa_handle *handle = xchg(&holding->handle, NULL);

	if (!handle)
		return false;
	ibsa_release(handle);
	holding->released = true;
	put_holding(holding);
	return true;
}

static void heard(struct holding *holding, int status)
{
	WARN(holding->released, "a callback came after the release");
	WARN(holding->status == -ENODEV, "a callback came after the last");
	WRITE_ONCE(holding->status, soak_count(holding->call, status));
	if (holding->quits && get_random_u32_below(4) && release_handle(holding))
		atomic_inc(&soak_self_released);
}

static void watched(int status, const struct ibsa_ah *ah, void *holding)
{
	borrow(ah);
	heard(holding, status);
}

static void joined(int status, const struct ib_sa_mcmember_rec *group, const struct ibsa_ah *ah,
		   void *holding)
{
	borrow(ah);
	heard(holding, status);
}

static void noticed(int status, const struct ibsa_notice *notice, void *holding)
{
	heard(holding, status);
}

struct holding *soak_hold(enum call call, const struct ends *ends, bool quits)
{
	struct ib_sa_mcmember_rec group = {
		.mgid.raw = { 0xff, 0x12, [15] = 1 + get_random_u32_below(3) },
		.qkey = cpu_to_be32(1),
		.pkey = cpu_to_be16(IB_DEFAULT_PKEY_FULL),
	};
	struct holding *holding = kmalloc(sizeof(*holding), GFP_KERNEL | __GFP_NOFAIL);
	struct ibsa_handle *handle;

	*holding = (struct holding){
		.users = REFCOUNT_INIT(2),
		.call = call,
		.status = -EINPROGRESS,
		.quits = quits,
	};
	if (call == CALL_watch_path)
		handle = ibsa_watch_path(ends->device, 1, &ends->dest, watched, holding);
	else if (call == CALL_subscribe)
		handle = ibsa_subscribe(ends->device, 1, get_random_u32_inclusive(64, 67), noticed,
					holding);
	else
		handle = ibsa_join(ends->device, 1, &group,
				   IB_SA_MCMEMBER_REC_QKEY | IB_SA_MCMEMBER_REC_PKEY |
				   IB_SA_MCMEMBER_REC_SL | IB_SA_MCMEMBER_REC_FLOW_LABEL |
				   IB_SA_MCMEMBER_REC_TRAFFIC_CLASS, joined, holding);
	if (IS_ERR(handle))
		holding->status = soak_count(call, PTR_ERR(handle));
	/* The callback may be running already. */
	smp_store_release(&holding->handle, handle);
	return holding;
}

void soak_release(struct holding *holding)
{
	if (!holding)
		return;
	release_handle(holding);
	put_holding(holding);
}

static void found(const struct ibsa_path *path, void *context)
{
	borrow(path->ah);
}

static int find_paths(const struct ends *ends)
{
	union ib_gid dgids[] = { ends->dest.dgid, ends->own };
	struct ibsa_path_search want = {
		.dgids = dgids,
		.num_dgids = ARRAY_SIZE(dgids),
		.scope = &(struct ibsa_dest){ .flags = IBSA_DEST_GRH },
		.max_paths = 2,
		.failover = get_random_u32_below(2),
	};

	return ibsa_multipath(ends->device, 1, &want, TIMEOUT_MS, found, NULL);
}

static int cycle_alias(const struct ends *ends)
{
	__be64 guid = cpu_to_be64(get_random_u64() | 1);
	union ib_gid gid;
	int ret;

	ret = ibsa_alias_add(ends->device, 1, guid, TIMEOUT_MS, &gid);
	if (ret >= 0)
		soak_count(CALL_alias_del, ibsa_alias_del(ends->device, 1, guid, TIMEOUT_MS));
	return ret;
}

/* Makes one of the calls that give attributes. */
static int make_ah(enum call call, const struct ends *ends)
{
	struct sa_path_rec path = { .sgid = ends->own, .hop_limit = 1 };
	struct ib_sa_mcmember_rec member = { .port_gid = ends->own };
	struct ibsa_ah ah;
	int ret;

	if (call == CALL_resolve_ah_wait) {
		ret = ibsa_resolve_ah_wait(ends->device, 1, &ends->dest, TIMEOUT_MS, &ah);
	} else {
		guard(irqsave)();
		if (call == CALL_resolve_ah)
			ret = ibsa_resolve_ah(ends->device, 1, &ends->dest, &ah);
		else if (call == CALL_init_ah_attr_from_path)
			ret = ibsa_init_ah_attr_from_path(ends->device, 1, &path, &ah.attr, NULL);
		else
			ret = ibsa_init_ah_from_mcmember(ends->device, 1, &member, NULL,
							 IB_GID_TYPE_IB, &ah.attr);
	}
	if (!ret)
		rdma_destroy_ah_attr(&ah.attr);
	return ret;
}

static int look_up(const struct ends *ends, bool may_wait)
{
	struct ibsa_identity identity;

	if (may_wait)
		return ibsa_lookup(ends->device, 1, &ends->dest, TIMEOUT_MS, &identity);
	guard(irqsave)();
	return ibsa_lookup(ends->device, 1, &ends->dest, 0, &identity);
}

void soak_call_atomic(struct caller *caller, const struct ends *ends, bool local)
{
	static const enum call calls[] = {
		CALL_resolve_ah, CALL_resolve_ah, CALL_resolve_ah_async, CALL_path_rec_get,
		CALL_init_ah_attr_from_path, CALL_init_ah_from_mcmember, CALL_lookup,
	};
	enum call call = local ? calls[get_random_u32_below(ARRAY_SIZE(calls))] :
				 get_random_u32_below(CALL_resolve_ah + 1);

	if (in_serving_softirq())
		atomic_inc(&soak_in_softirq);
	if (call <= CALL_resolve_ah_async)
		ask(caller, call, ends);
	else
		soak_count(call, call == CALL_lookup ? look_up(ends, false) : make_ah(call, ends));
}

void soak_call(struct caller *caller, const struct ends *ends)
{
	enum call call = caller->turn++ % CALLS;
	struct holding **holding = &caller->holdings[get_random_u32_below(HANDLES)];
	struct ib_device *device = ends->device;
	union ib_gid gids[2];

	switch (call) {
	case CALL_path_rec_get ... CALL_resolve_ah_async:
		ask(caller, call, ends);
		break;
	case CALL_resolve_ah ... CALL_init_ah_from_mcmember:
		soak_count(call, make_ah(call, ends));
		break;
	case CALL_invalidate:
		soak_count(call, ibsa_invalidate(device, 1, get_random_u32_below(4) ? &ends->dest : NULL));
		break;
	case CALL_prefetch:
		soak_count(call, ibsa_prefetch(device, 1, NULL, TIMEOUT_MS));
		break;
	case CALL_multipath:
		soak_count(call, find_paths(ends));
		break;
	case CALL_alias_add ... CALL_alias_del:
		soak_count(CALL_alias_add, cycle_alias(ends));
		break;
	case CALL_alias_list:
		soak_count(call, ibsa_alias_list(device, 1, gids, ARRAY_SIZE(gids)));
		break;
	case CALL_lookup:
		soak_count(call, look_up(ends, true));
		break;
	case CALL_lookup_prefetch:
		soak_count(call, ibsa_lookup_prefetch(device, 1, TIMEOUT_MS));
		break;
	default:
		soak_release(*holding);
		*holding = soak_hold(call, ends, get_random_u32_below(2));
	}
}
