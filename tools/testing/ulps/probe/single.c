// SPDX-License-Identifier: GPL-2.0
/* One given record through ibsa's AH functions, for a scenario to judge. */

#include <linux/inet.h>

#include "probe.h"

static int all_references(struct ib_device *device)
{
	int sum = 0;
	u32 port;

	rdma_for_each_port(device, port)
		sum += probe_gid_references(device, port);
	return sum;
}

static int try_create(struct ib_device *device, struct rdma_ah_attr *attr)
{
	struct ib_pd *pd = ib_alloc_pd(device, 0);
	struct ib_ah *ah;

	if (IS_ERR(pd))
		return PTR_ERR(pd);
	ah = rdma_create_ah(pd, attr, RDMA_CREATE_AH_SLEEPABLE);
	if (!IS_ERR(ah))
		rdma_destroy_ah(ah, RDMA_DESTROY_AH_SLEEPABLE);
	ib_dealloc_pd(pd);
	return PTR_ERR_OR_ZERO(ah);
}

/* @before is how many GID references there were before the call that returned @ret. */
static int describe(struct ib_device *device, int ret, struct rdma_ah_attr *attr, int before)
{
	int held = all_references(device) - before, created;
	struct rdma_ah_attr copy;

	if (ret) {
		probe_say("ret=%pe held=%d", ERR_PTR(ret), held);
		return 0;
	}
	created = try_create(device, attr);
	copy = *attr;
	rdma_destroy_ah_attr(attr);
	probe_say("ret=0 grh=%d sgid_index=%u path_bits=%u create_ah=%d held=%d leaked=%d",
		   !!(rdma_ah_get_ah_flags(&copy) & IB_AH_GRH), copy.grh.sgid_index,
		   rdma_ah_get_path_bits(&copy), created, held, all_references(device) - before);
	return 0;
}

/* TYPE HOP_LIMIT SLID SGID, then perhaps the DEVICE and PORT whose slot 0 is to be sgid_attr. */
int probe_path(struct ib_device *device, u32 port, const char *arguments)
{
	struct sa_path_rec rec = { .rate = IB_RATE_10_GBPS };
	const struct ib_gid_attr *given = NULL;
	unsigned int type, other_port;
	char sgid[48], other[16];
	struct rdma_ah_attr attr;
	int count, slid, before, ret;

	count = sscanf(arguments, "%u %hhu %i %47s %15s %u", &type, &rec.hop_limit, &slid, sgid,
		       other, &other_port);
	if (count < 4 || !in6_pton(sgid, -1, rec.sgid.raw, -1, NULL))
		return -EINVAL;
	if (count == 6) {
		if (!probe_device(other))
			return -ENODEV;
		given = rdma_get_gid_attr(probe_device(other), other_port, 0);
		if (IS_ERR(given))
			return PTR_ERR(given);
	}
	rec.rec_type = type;
	rec.dgid = rec.sgid;
	sa_path_set_slid(&rec, slid);
	sa_path_set_dlid(&rec, 1);

	before = all_references(device);
	ret = ibsa_init_ah_attr_from_path(device, port, &rec, &attr, given);
	ret = describe(device, ret, &attr, before);
	if (given)
		rdma_put_gid_attr(given);
	return ret;
}

/* GID_TYPE PORT_GID */
int probe_member(struct ib_device *device, u32 port, const char *arguments)
{
	struct ib_sa_mcmember_rec rec = { .mgid.raw = { 0xff, 0x12 }, .mlid = cpu_to_be16(0xc001) };
	struct rdma_ah_attr attr;
	unsigned int type;
	int before, ret;
	char gid[48];

	if (sscanf(arguments, "%u %47s", &type, gid) != 2 ||
	    !in6_pton(gid, -1, rec.port_gid.raw, -1, NULL))
		return -EINVAL;
	before = all_references(device);
	ret = ibsa_init_ah_from_mcmember(device, port, &rec, NULL, type, &attr);
	return describe(device, ret, &attr, before);
}
