// SPDX-License-Identifier: GPL-2.0
/* From a command's words to arguments, and from results back to words. */

#include <linux/inet.h>

#include "probe.h"

#define NUMBER(name) { #name, offsetof(struct probe_options, name) }

static const struct {
	const char *key;
	size_t offset;
} numbers[] = {
	NUMBER(n), NUMBER(timeout), NUMBER(kernel), NUMBER(spread), NUMBER(every), NUMBER(trap),
	NUMBER(hosts), NUMBER(services), NUMBER(rate), NUMBER(mtu), NUMBER(flags),
	NUMBER(together), NUMBER(skip), NUMBER(adapters),
};

static int parse_gid(const char *value, union ib_gid *gid)
{
	return in6_pton(value, -1, gid->raw, -1, NULL) ? 0 : -EINVAL;
}

static int parse_word(struct probe_options *options, const char *key, const char *value)
{
	struct ibsa_dest *dest = &options->dest;
	int i;

	for (i = 0; i < ARRAY_SIZE(numbers); i++)
		if (!strcmp(key, numbers[i].key))
			return kstrtou32(value, 0, (void *)options + numbers[i].offset);
	if (!strcmp(key, "like"))
		return strscpy(options->like, value, sizeof(options->like)) < 0 ? -EINVAL : 0;
	if (!strcmp(key, "dgid"))
		return parse_gid(value, &dest->dgid);
	if (!strcmp(key, "sgid")) {
		dest->flags |= IBSA_DEST_SGID;
		return parse_gid(value, &dest->sgid);
	}
	if (!strcmp(key, "dlid")) {
		dest->flags |= IBSA_DEST_LID;
		return kstrtou16(value, 0, &dest->dlid);
	}
	if (!strcmp(key, "pkey")) {
		dest->flags |= IBSA_DEST_PKEY;
		return kstrtou16(value, 0, &dest->pkey);
	}
	if (!strcmp(key, "service")) {
		dest->flags |= IBSA_DEST_SERVICE_ID;
		return kstrtou64(value, 0, &dest->service_id);
	}
	if (!strcmp(key, "class")) {
		dest->flags |= IBSA_DEST_QOS_CLASS;
		return kstrtou16(value, 0, &dest->qos_class);
	}
	if (!strcmp(key, "grh")) {
		dest->flags |= IBSA_DEST_GRH;
		return 0;
	}
	return -EINVAL;
}

int probe_parse(struct probe_options *options, struct ib_device *device, u32 port,
		const char *words)
{
	char key[16], value[48];
	int length, err;

	*options = (struct probe_options){ .device = device, .port = port, .n = 1, .timeout = 20000 };
	for (; sscanf(words, " %15[^=]=%47s%n", key, value, &length) == 2; words += length) {
		err = parse_word(options, key, value);
		if (err)
			return err;
	}
	options->dest.flags |= options->flags;
	return *skip_spaces(words) ? -EINVAL : 0;
}

ib_sa_comp_mask probe_question(const struct probe_options *options, struct sa_path_rec *rec)
{
	const struct ibsa_dest *dest = &options->dest;
	ib_sa_comp_mask mask = IB_SA_PATH_REC_SGID | IB_SA_PATH_REC_NUMB_PATH;

	*rec = (struct sa_path_rec){
		.rec_type = SA_PATH_REC_TYPE_IB,
		.dgid = dest->dgid,
		.sgid = dest->sgid,
		.ib.dlid = cpu_to_be16(dest->dlid),
		.pkey = cpu_to_be16(dest->pkey ?: IB_DEFAULT_PKEY_FULL),
		.service_id = cpu_to_be64(dest->service_id),
		.qos_class = cpu_to_be16(dest->qos_class),
		.numb_path = 1,
	};
	if (!(dest->flags & IBSA_DEST_SGID) && rdma_is_port_valid(options->device, options->port))
		rdma_query_gid(options->device, options->port, 0, &rec->sgid);
	mask |= dest->flags & IBSA_DEST_LID ? IB_SA_PATH_REC_DLID : IB_SA_PATH_REC_DGID;
	if (dest->flags & IBSA_DEST_PKEY)
		mask |= IB_SA_PATH_REC_PKEY;
	if (dest->flags & IBSA_DEST_SERVICE_ID)
		mask |= IB_SA_PATH_REC_SERVICE_ID;

	if (!strcmp(options->like, "ipoib"))
		return (mask & ~IB_SA_PATH_REC_SERVICE_ID) | IB_SA_PATH_REC_PKEY |
		       IB_SA_PATH_REC_TRAFFIC_CLASS;
	if (!strcmp(options->like, "srp"))
		return mask | IB_SA_PATH_REC_PKEY | IB_SA_PATH_REC_SERVICE_ID;
	if (!strcmp(options->like, "cm")) {
		rec->reversible = 1;
		return mask | IB_SA_PATH_REC_PKEY | IB_SA_PATH_REC_SERVICE_ID |
		       IB_SA_PATH_REC_REVERSIBLE | IB_SA_PATH_REC_QOS_CLASS;
	}
	return mask;
}

/*
 * Returns those of so many "hosts", by ascending LID, after the first "skip". With "adapters" it
 * passes over the switches, which answer no probe.
 */
union ib_gid *probe_gids(const struct probe_options *options)
{
	union ib_gid *gids = kvcalloc(options->hosts, sizeof(*gids), GFP_KERNEL);
	struct ibsa_dest dest = { .flags = IBSA_DEST_LID };
	struct ibsa_identity who;
	u32 found = 0;

	while (gids && found < options->skip + options->hosts) {
		dest.dlid++;
		/* The call that waits goes through the worker even on a hit, which a profile would count. */
		if (ibsa_lookup(options->device, options->port, &dest, 0, &who) &&
		    ibsa_lookup(options->device, options->port, &dest, options->timeout, &who)) {
			kvfree(gids);
			return NULL;
		}
		if (options->adapters && who.node_type != RDMA_NODE_IB_CA)
			continue;
		if (found++ >= options->skip)
			gids[found - 1 - options->skip] = who.gid;
	}
	return gids;
}

void probe_describe(char *text, size_t size, int status, const struct ibsa_ah *ah)
{
	if (!ah) {
		snprintf(text, size, "ret=%pe", ERR_PTR(status));
		return;
	}
	snprintf(text, size,
		 "ret=%d dlid=%u sl=%u path_bits=%u grh=%d sgid_index=%u pkey_index=%u mtu=%d stale=%d dgid=%pI6c",
		 status, rdma_ah_get_dlid(&ah->attr), ah->attr.sl, rdma_ah_get_path_bits(&ah->attr),
		 !!(ah->attr.ah_flags & IB_AH_GRH), ah->attr.grh.sgid_index, ah->pkey_index,
		 ib_mtu_enum_to_int(ah->mtu), ah->stale, &ah->attr.grh.dgid);
}
