/* SPDX-License-Identifier: GPL-2.0 */
/* Gives the helpers the calls of Linux 7.3 that features.c found missing. */
#ifndef _IBSA_COMPAT_H
#define _IBSA_COMPAT_H

#include <linux/random.h>
#include <linux/timer.h>
#include <linux/workqueue.h>
#include <net/genetlink.h>
#include <net/sock.h>
#include <rdma/ib_verbs.h>

#ifdef NO_TIMER_DELETE
#define timer_delete_sync del_timer_sync
#endif

/* A queue was per CPU unless it said otherwise. */
#ifdef NO_WQ_PERCPU
#define WQ_PERCPU 0
#endif

#ifdef NO_SYSTEM_DFL_WQ
#define system_dfl_wq system_unbound_wq
#endif

#ifdef NO_RANDOM_INCLUSIVE
#define get_random_u32_inclusive(low, high) ((low) + get_random_u32() % ((high) - (low) + 1))
#endif

#ifdef NO_SK_DROPS_READ
#define sk_drops_read(sk) atomic_read(&(sk)->sk_drops)
#endif

#ifdef NO_ALLNS_WITHOUT_GFP
#define genlmsg_multicast_allns(...) genlmsg_multicast_allns(__VA_ARGS__, GFP_ATOMIC)
#endif

#ifdef NO_RDMA_DEV_NET
#define rdma_dev_net(device) read_pnet(&(device)->coredev.rdma_net)
#endif

/* A new device was always in init_net, which is where the lab's adapter asks to be. */
#ifdef NO_ALLOC_DEVICE_NET
#define _ib_alloc_device(size, net) _ib_alloc_device(size)
#endif

#ifdef NO_GENL_INFO_FAMILY
#include "genl_info.h"
#endif

#ifdef NO_BROADCAST_FILTERED
#include "broadcast_filtered.h"
#endif

#endif /* _IBSA_COMPAT_H */
