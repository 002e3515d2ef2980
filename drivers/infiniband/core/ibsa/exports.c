// SPDX-License-Identifier: GPL-2.0
/*
 * Rust cannot export a symbol. The prototypes are included so that each C function's symbol version
 * follows its type.
 */

#include <linux/export.h>
#include <rdma/ibsa.h>

#include "exports_generated.h"
