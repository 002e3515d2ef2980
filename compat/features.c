// SPDX-License-Identifier: GPL-2.0
/*
 * What ibsa uses of Linux 7.3, and an older kernel or ib_core may lack. `probe` compiles this, and
 * defines the name of each line that fails, for C and as a cfg for Rust. A test is on one line.
 */

#include <linux/timer.h>
#include <linux/workqueue.h>
#include <net/genetlink.h>
#include <net/sock.h>
#include <rdma/ib_sa.h>
#include <rdma/ib_verbs.h>

extern struct ib_device_ops *ops;
extern struct genl_info *info;

void NO_DISABLE_WORK(void) { (void)disable_delayed_work_sync; (void)timer_shutdown_sync; }
void NO_TIMER_DELETE(void) { (void)timer_delete_sync; }
void NO_WQ_PERCPU(void) { (void)WQ_PERCPU; }
void NO_SYSTEM_DFL_WQ(void) { (void)system_dfl_wq; }
void NO_RANDOM_INCLUSIVE(void) { (void)get_random_u32_inclusive; }
void NO_SK_DROPS_READ(void) { (void)sk_drops_read; }
void NO_BROADCAST_FILTERED(void) { (void)netlink_broadcast_filtered; }
void NO_GENL_INFO_FAMILY(void) { (void)info->family; (void)genl_info_dump; }
void NO_ALLNS_WITHOUT_GFP(void) { genlmsg_multicast_allns(NULL, NULL, 0, 0); }
void NO_RDMA_DEV_NET(void) { (void)rdma_dev_net; }
void NO_SERVICE_REC_GET(void) { (void)ib_sa_service_rec_get; }
void NO_ALLOC_DEVICE_NET(void) { _ib_alloc_device(0, NULL); }
void NO_MR_DMAH(void) { ops->reg_user_mr(NULL, 0, 0, 0, 0, NULL, NULL); }
void NO_PRE_DESTROY_CQ(void) { (void)ops->pre_destroy_cq; }
void NO_CQ_ATTR_BUNDLE(void) { ops->create_cq(NULL, NULL, (struct uverbs_attr_bundle *)info); }
