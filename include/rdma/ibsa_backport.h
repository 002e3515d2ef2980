/* SPDX-License-Identifier: GPL-2.0 */
/* Types of the ib_sa-compatible calls that differ between kernels' <rdma/ib_sa.h>. */
#ifndef _RDMA_IBSA_BACKPORT_H
#define _RDMA_IBSA_BACKPORT_H

#include <rdma/ib_sa.h>

/* The path count of ib_sa_path_rec_get()'s callback: unsigned, but int in Linux 6.1. */
typedef int __ibsa_signed_path_get(struct ib_sa_client *, struct ib_device *, u32,
				   struct sa_path_rec *, ib_sa_comp_mask, unsigned long, gfp_t,
				   void (*)(int, struct sa_path_rec *, int, void *), void *,
				   struct ib_sa_query **);
typedef typeof(_Generic(ib_sa_path_rec_get, __ibsa_signed_path_get * : 0, default : 0U))
	ibsa_path_count_t;

/* A ServiceRecord as it is on the wire. Linux added this macro and the struct together. */
#ifndef IB_MGMT_METHOD_GET_TABLE
struct sa_service_rec {
	__be64 id;
	u8 gid[16];
	__be16 pkey;
	u8 reserved[2];
	__be32 lease;
	u8 key[16];
	u8 name[64];
	u8 data_8[16];
	__be16 data_16[8];
	__be32 data_32[4];
	__be64 data_64[2];
};
#endif

#endif /* _RDMA_IBSA_BACKPORT_H */
