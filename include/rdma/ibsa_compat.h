/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Moves a user of <rdma/ib_sa.h> onto ibsa with no change to its source:
 *
 *	ccflags-y += -include rdma/ibsa_compat.h
 *
 * Clients and multicast joins stay with ib_core, which counts a port's
 * memberships for the whole kernel.
 */
#ifndef _RDMA_IBSA_COMPAT_H
#define _RDMA_IBSA_COMPAT_H

/*
 * If this header comes before <rdma/ib_sa.h>, the macros below rename ib_sa's
 * prototypes, which then declare ibsa's functions. Nothing is included in that
 * case, so the source file can still define pr_fmt() before its first header.
 */
#ifdef IB_SA_H
#include <rdma/ibsa.h>
#endif

#define ib_init_ah_attr_from_path	ibsa_init_ah_attr_from_path
#define ib_init_ah_from_mcmember	ibsa_init_ah_from_mcmember
#define ib_sa_path_rec_get		ibsa_path_rec_get
#define ib_sa_service_rec_get		ibsa_service_rec_get
#define ib_sa_guid_info_rec_query	ibsa_guid_info_rec_query
#define ib_sa_cancel_query		ibsa_cancel_query

#endif /* _RDMA_IBSA_COMPAT_H */
