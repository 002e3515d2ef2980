// SPDX-License-Identifier: GPL-2.0
/* Rust cannot export a symbol. With the prototypes here, a C function's version is its type's. */

#include <linux/export.h>
#include <rdma/ibsa.h>

#include "exports_generated.h"
