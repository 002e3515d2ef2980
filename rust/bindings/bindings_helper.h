/* SPDX-License-Identifier: GPL-2.0 */
/* The input of bindgen. bindgen_parameters says which of its items are wanted. */

#include <linux/random.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_mad.h>

#include "../helpers/helpers.c"

/* Macros that bindgen cannot evaluate. */
const gfp_t RDMA_HELPER_GFP_NOIO = GFP_NOIO;
const gfp_t RDMA_HELPER_GFP_NOFAIL = __GFP_NOFAIL;
const gfp_t RDMA_HELPER_GFP_NORETRY = __GFP_NORETRY;
const gfp_t RDMA_HELPER_GFP_DIRECT_RECLAIM = __GFP_DIRECT_RECLAIM;
const u32 RDMA_HELPER_HZ = HZ;
