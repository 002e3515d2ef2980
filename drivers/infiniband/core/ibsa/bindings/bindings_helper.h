/* SPDX-License-Identifier: GPL-2.0 */
/* The input of bindgen for ibsa's own headers. */

#include <rdma/ibsa.h>
#include <uapi/rdma/ibsa.h>

#include "../glue.h"
