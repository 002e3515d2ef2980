// SPDX-License-Identifier: GPL-2.0

#include <linux/export.h>
#include <rdma/ibsa.h>

EXPORT_SYMBOL_GPL(ibsa_init_ah_attr_from_path);
EXPORT_SYMBOL_GPL(ibsa_init_ah_from_mcmember);
EXPORT_SYMBOL_GPL(ibsa_cancel_query);
EXPORT_SYMBOL_GPL(ibsa_path_rec_get);
EXPORT_SYMBOL_GPL(ibsa_service_rec_get);
EXPORT_SYMBOL_GPL(ibsa_guid_info_rec_query);
EXPORT_SYMBOL_GPL(ibsa_resolve_ah);
EXPORT_SYMBOL_GPL(ibsa_resolve_ah_wait);
EXPORT_SYMBOL_GPL(ibsa_resolve_ah_async);
EXPORT_SYMBOL_GPL(ibsa_invalidate);
EXPORT_SYMBOL_GPL(ibsa_prefetch);
EXPORT_SYMBOL_GPL(ibsa_release);
EXPORT_SYMBOL_GPL(ibsa_watch_path);
EXPORT_SYMBOL_GPL(ibsa_subscribe);
EXPORT_SYMBOL_GPL(ibsa_join);
EXPORT_SYMBOL_GPL(ibsa_multipath);
EXPORT_SYMBOL_GPL(ibsa_alias_add);
EXPORT_SYMBOL_GPL(ibsa_alias_del);
EXPORT_SYMBOL_GPL(ibsa_alias_list);
EXPORT_SYMBOL_GPL(ibsa_lookup);
EXPORT_SYMBOL_GPL(ibsa_lookup_prefetch);

/* What the crates need to be used by other modules. */
#define EXPORT_SYMBOL_RUST_GPL(symbol) extern int symbol; EXPORT_SYMBOL_GPL(symbol)
#include "exports_generated.h"
