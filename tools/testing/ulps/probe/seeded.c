// SPDX-License-Identifier: GPL-2.0
/* Seeded records through both clients' AH functions. */

#include <linux/prandom.h>

#include "probe.h"

/* So that a field which a function leaves alone shows. */
#define POISON 0xa5

struct trial {
	struct ib_device *device;
	u32 port;
	struct rnd_state dice;
	u8 lmc_mask;
	/* Successes by record type. */
	unsigned int accepted[SA_PATH_REC_TYPE_OPA + 1];
	unsigned int refused, added_grh, masked_bits;
};

static u32 below(struct trial *trial, u32 limit)
{
	return prandom_u32_state(&trial->dice) % limit;
}

/* Returns a random entry of the GID table. */
static const struct ib_gid_attr *any_gid(struct trial *trial)
{
	int slots = trial->device->port_data[trial->port].immutable.gid_tbl_len;
	int slot = below(trial, slots);
	const struct ib_gid_attr *attr;

	/* Going down reaches the few entries of a large and nearly empty table. */
	while (IS_ERR(attr = rdma_get_gid_attr(trial->device, trial->port, slot)) && slot)
		slot = below(trial, slot);
	return attr;
}

static int disagree(const char *what, const void *rec, size_t size, int ours, int theirs,
		    const struct rdma_ah_attr *our_ah, const struct rdma_ah_attr *their_ah)
{
	probe_say("%s: ibsa returned %d and the kernel %d", what, ours, theirs);
	print_hex_dump(KERN_INFO, "record ", DUMP_PREFIX_OFFSET, 32, 1, rec, size, false);
	pr_info("ibsa   %*ph\nkernel %*ph\n", (int)sizeof(*our_ah), our_ah, (int)sizeof(*their_ah),
		their_ah);
	return -EDOM;
}

static void random_path(struct trial *trial, struct sa_path_rec *rec, const union ib_gid *own)
{
	static const u8 hop_limits[] = { 0, 0, 1, 2, 255 };

	prandom_bytes_state(&trial->dice, rec, sizeof(*rec));
	rec->rec_type = below(trial, ARRAY_SIZE(trial->accepted));
	if (below(trial, 8))
		rec->hop_limit = hop_limits[below(trial, ARRAY_SIZE(hop_limits))];
	if (below(trial, 8))
		rec->sgid = *own;
	if (!below(trial, 8))
		sa_path_set_dlid(rec, be16_to_cpu(IB_LID_PERMISSIVE));
	if (sa_path_is_roce(rec)) {
		rec->roce.route_resolved = below(trial, 4);
		/* A neighbour, to which there is a route. */
		if (below(trial, 2)) {
			rec->dgid = *own;
			rec->dgid.raw[15] ^= 3;
		}
	}
}

static int compare_path(struct trial *trial, const struct ib_gid_attr *own)
{
	const struct ib_gid_attr *given = below(trial, 3) ? NULL : own;
	struct sa_path_rec rec, our_rec, their_rec;
	struct rdma_ah_attr ours, theirs;
	int our_ret, their_ret, ret = 0;
	bool needs_grh;
	u8 bits;

	random_path(trial, &rec, &own->gid);
	memcpy(&our_rec, &rec, sizeof(rec));
	memcpy(&their_rec, &rec, sizeof(rec));
	memset(&ours, POISON, sizeof(ours));
	memset(&theirs, POISON, sizeof(theirs));

	/* The first difference: the kernel's result is the one for hop limit 1, but for that. */
	needs_grh = !rec.hop_limit && !sa_path_is_roce(&rec) &&
		    !rdma_protocol_roce(trial->device, trial->port) &&
		    rdma_is_grh_required(trial->device, trial->port);
	their_rec.hop_limit += needs_grh;
	their_ret = ib_init_ah_attr_from_path(trial->device, trial->port, &their_rec, &theirs, given);
	their_rec.hop_limit -= needs_grh;
	theirs.grh.hop_limit -= needs_grh && !their_ret;
	trial->added_grh += needs_grh;

	/*
	 * The second: without an AH to the SM, the kernel leaves bits above the LMC.
	 * A RoCE record's MAC address lies over that byte.
	 */
	bits = rdma_ah_get_path_bits(&theirs);
	if (!sa_path_is_roce(&rec) && (bits & ~trial->lmc_mask)) {
		rdma_ah_set_path_bits(&theirs, bits & trial->lmc_mask);
		trial->masked_bits++;
	}

	our_ret = ibsa_init_ah_attr_from_path(trial->device, trial->port, &our_rec, &ours, given);
	if (our_ret != their_ret || memcmp(&ours, &theirs, sizeof(ours)))
		ret = disagree("attributes", &rec, sizeof(rec), our_ret, their_ret, &ours, &theirs);
	else if (memcmp(&our_rec, &their_rec, sizeof(rec)))
		ret = disagree("record", &rec, sizeof(rec), our_ret, their_ret, &ours, &theirs);

	if (!our_ret)
		rdma_destroy_ah_attr(&ours);
	if (!their_ret)
		rdma_destroy_ah_attr(&theirs);
	trial->accepted[rec.rec_type] += !our_ret;
	trial->refused += !!our_ret;
	return ret;
}

static int compare_member(struct trial *trial, const struct ib_gid_attr *own)
{
	enum ib_gid_type type = below(trial, 4) ? own->gid_type : below(trial, IB_GID_TYPE_SIZE);
	struct net_device *ndevs[] = { NULL, rcu_access_pointer(own->ndev), init_net.loopback_dev };
	struct net_device *ndev = ndevs[below(trial, ARRAY_SIZE(ndevs))];
	struct ib_sa_mcmember_rec our_rec, rec;
	struct rdma_ah_attr ours, theirs;
	int our_ret, their_ret, ret = 0;

	prandom_bytes_state(&trial->dice, &rec, sizeof(rec));
	if (below(trial, 8))
		rec.port_gid = own->gid;
	memcpy(&our_rec, &rec, sizeof(rec));
	memset(&ours, POISON, sizeof(ours));
	memset(&theirs, POISON, sizeof(theirs));

	their_ret = ib_init_ah_from_mcmember(trial->device, trial->port, &rec, ndev, type, &theirs);
	our_ret = ibsa_init_ah_from_mcmember(trial->device, trial->port, &our_rec, ndev, type, &ours);
	if (our_ret != their_ret || memcmp(&ours, &theirs, sizeof(ours)) ||
	    memcmp(&our_rec, &rec, sizeof(rec)))
		ret = disagree("member", &rec, sizeof(rec), our_ret, their_ret, &ours, &theirs);

	if (!our_ret)
		rdma_destroy_ah_attr(&ours);
	if (!their_ret)
		rdma_destroy_ah_attr(&theirs);
	trial->accepted[0] += !our_ret;
	trial->refused += !!our_ret;
	return ret;
}

/* The arguments are COUNT and SEED. */
static int repeat(struct trial *trial, const char *arguments,
		  int (*compare)(struct trial *trial, const struct ib_gid_attr *own))
{
	struct ib_port_attr port;
	unsigned int count, seed;
	int references, ret;

	if (sscanf(arguments, "%u %u", &count, &seed) != 2)
		return -EINVAL;
	ret = ib_query_port(trial->device, trial->port, &port);
	if (ret)
		return ret;
	trial->lmc_mask = (1 << port.lmc) - 1;
	prandom_seed_state(&trial->dice, seed);
	references = probe_gid_references(trial->device, trial->port);

	while (count-- && !ret) {
		const struct ib_gid_attr *own = any_gid(trial);

		if (IS_ERR(own))
			return PTR_ERR(own);
		ret = compare(trial, own);
		rdma_put_gid_attr(own);
		cond_resched();
	}
	if (!ret)
		probe_say("ib=%u roce1=%u roce2=%u opa=%u refused=%u added_grh=%u masked_bits=%u leaked=%d",
			   trial->accepted[0], trial->accepted[1], trial->accepted[2],
			   trial->accepted[3], trial->refused, trial->added_grh, trial->masked_bits,
			   probe_gid_references(trial->device, trial->port) - references);
	return ret;
}

int probe_paths(struct ib_device *device, u32 port, const char *arguments)
{
	return repeat(&(struct trial){ .device = device, .port = port }, arguments, compare_path);
}

/* Counts every success as "ib". */
int probe_members(struct ib_device *device, u32 port, const char *arguments)
{
	return repeat(&(struct trial){ .device = device, .port = port }, arguments, compare_member);
}
