// SPDX-License-Identifier: GPL-2.0
/* Functions for the macros and inline functions that Rust cannot call. */

#include <linux/anon_inodes.h>
#include <linux/module.h>
#include <linux/percpu.h>
#include <linux/sched/mm.h>
#include <linux/workqueue.h>
#include <net/genetlink.h>
#include <rdma/ib_sa.h>
#include <rdma/ib_verbs.h>

#if IS_BUILTIN(CONFIG_KUNIT)
#include "kunit.c"
#endif
#include "netlink.c"
#include "rcu.c"
#include "spinlock.c"

/* Rust cannot initialise a static mutex. */
DEFINE_MUTEX(rdma_helper_clients_lock);

void __percpu *rdma_helper_alloc_counters(size_t count)
{
	if (!count || count > PCPU_MIN_UNIT_SIZE / sizeof(u64))
		return NULL;
	return __alloc_percpu(count * sizeof(u64), sizeof(u64));
}

void rdma_helper_free_counters(u64 __percpu *counters)
{
	free_percpu(counters);
}

u64 rdma_helper_counter_add(u64 __percpu *counters, size_t index, u64 amount)
{
	return this_cpu_add_return(counters[index], amount);
}

u64 rdma_helper_counter_sum(u64 __percpu *counters, size_t index)
{
	u64 sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(per_cpu_ptr(counters, cpu)[index]);
	return sum;
}

/* WQ_HIGHPRI matches ib_core's completion workqueue, from which ib_sa runs its callbacks. */
struct workqueue_struct *rdma_helper_alloc_reclaim_workqueue(const char *name)
{
	return alloc_workqueue("%s", WQ_MEM_RECLAIM | WQ_HIGHPRI | WQ_PERCPU | WQ_CPU_INTENSIVE, 0,
			       name);
}

void rdma_helper_init_delayed_work(struct delayed_work *work, work_func_t func)
{
	INIT_DELAYED_WORK(work, func);
}

void rdma_helper_mod_delayed_work(struct workqueue_struct *queue, struct delayed_work *work)
{
	mod_delayed_work(queue, work, 0);
}

void rdma_helper_queue_delayed_work(struct workqueue_struct *queue, struct delayed_work *work,
				    unsigned int ms)
{
	queue_delayed_work(queue, work, msecs_to_jiffies(ms));
}

void rdma_helper_timer_setup(struct timer_list *timer, void (*func)(struct timer_list *))
{
	timer_setup(timer, func, 0);
}

void rdma_helper_mod_timer(struct timer_list *timer, unsigned int ms)
{
	mod_timer(timer, jiffies + msecs_to_jiffies(ms));
}

bool rdma_helper_timer_pending(const struct timer_list *timer)
{
	return timer_pending(timer);
}

/* With NO_DISABLE_WORK, the caller must keep the timer and the work from being rearmed. */
void rdma_helper_stop_work(struct timer_list *timer, struct delayed_work *work)
{
#ifdef NO_DISABLE_WORK
	timer_delete_sync(timer);
	cancel_delayed_work_sync(work);
#else
	timer_shutdown_sync(timer);
	disable_delayed_work_sync(work);
#endif
}

void rdma_helper_cond_resched(void)
{
	cond_resched();
}

bool rdma_helper_within_module(unsigned long address, const struct module *module)
{
	return within_module(address, module);
}

bool rdma_helper_module_is_going(struct module *module)
{
	return module && !module_is_live(module);
}

bool rdma_helper_module_is_running(struct module *module)
{
	return !module || READ_ONCE(module->state) == MODULE_STATE_LIVE;
}

bool rdma_helper_device_in_init_net(struct ib_device *device)
{
	return rdma_dev_access_netns(device, &init_net);
}

bool rdma_helper_device_is_switch(const struct ib_device *device)
{
	return rdma_cap_ib_switch(device);
}

bool rdma_helper_device_dispatching(struct ib_device *device)
{
	bool locked = rwsem_is_locked(&device->event_handler_rwsem);

	/* If the semaphore is free, later reads must see what the event handlers wrote. */
	smp_rmb();
	return locked;
}

void rdma_helper_sa_client_get(struct ib_sa_client *client)
{
	atomic_inc(&client->users);
}

void rdma_helper_sa_client_put(struct ib_sa_client *client)
{
	if (atomic_dec_and_test(&client->users))
		complete(&client->comp);
}

void rdma_helper_sa_convert_path_opa_to_ib(struct sa_path_rec *dest, struct sa_path_rec *src)
{
	sa_convert_path_opa_to_ib(dest, src);
}

void rdma_helper_sa_convert_path_ib_to_opa(struct sa_path_rec *dest, struct sa_path_rec *src)
{
	sa_convert_path_ib_to_opa(dest, src);
}

int rdma_helper_dma_map(struct ib_device *device, void *data, size_t size, bool to_device,
			u64 *address)
{
	*address = ib_dma_map_single(device, data, size,
				     to_device ? DMA_TO_DEVICE : DMA_FROM_DEVICE);
	return ib_dma_mapping_error(device, *address) ? -ENOMEM : 0;
}

void rdma_helper_dma_unmap(struct ib_device *device, u64 address, size_t size, bool to_device)
{
	ib_dma_unmap_single(device, address, size, to_device ? DMA_TO_DEVICE : DMA_FROM_DEVICE);
}

void rdma_helper_dma_sync_for_cpu(struct ib_device *device, u64 address, size_t size,
				  bool to_device)
{
	ib_dma_sync_single_for_cpu(device, address, size,
				   to_device ? DMA_TO_DEVICE : DMA_FROM_DEVICE);
}

void rdma_helper_dma_sync_for_device(struct ib_device *device, u64 address, size_t size,
				     bool to_device)
{
	ib_dma_sync_single_for_device(device, address, size,
				      to_device ? DMA_TO_DEVICE : DMA_FROM_DEVICE);
}

struct ib_ah *rdma_helper_create_ah(struct ib_pd *pd, struct rdma_ah_attr *attr, bool may_sleep)
{
	unsigned int flags;
	struct ib_ah *ah;

	if (!may_sleep)
		return rdma_create_ah(pd, attr, 0);

	flags = memalloc_noio_save();
	ah = rdma_create_ah(pd, attr, RDMA_CREATE_AH_SLEEPABLE);
	memalloc_noio_restore(flags);
	return ah;
}

int rdma_helper_ib_post_send(struct ib_qp *qp, const struct ib_send_wr *wr)
{
	return ib_post_send(qp, wr, NULL);
}

int rdma_helper_ib_post_recv(struct ib_qp *qp, const struct ib_recv_wr *wr)
{
	return ib_post_recv(qp, wr, NULL);
}

int rdma_helper_genl_register_family(struct genl_family *family)
{
	return genl_register_family(family);
}

const struct genl_family *rdma_helper_genl_info_family(const struct genl_info *info)
{
#ifdef NO_GENL_INFO_FAMILY
	return compat_family;
#else
	return info->family;
#endif
}

void rdma_helper_genl_info_dump(struct netlink_callback *cb, struct genl_info *info)
{
	*info = *genl_info_dump(cb);
}

/* A dump that has filled its buffer must return the length, so that netlink calls it again. */
int rdma_helper_nl_dump_result(const struct sk_buff *skb, int err)
{
	return err == -EMSGSIZE && skb->len ? skb->len : err;
}

struct sk_buff *rdma_helper_genlmsg_new(gfp_t flags)
{
	return genlmsg_new(GENLMSG_DEFAULT_SIZE, flags);
}

void rdma_helper_nlmsg_free(struct sk_buff *skb)
{
	nlmsg_free(skb);
}

void rdma_helper_genlmsg_end(struct sk_buff *skb, void *header)
{
	genlmsg_end(skb, header);
}

void rdma_helper_genlmsg_cancel(struct sk_buff *skb, void *header)
{
	genlmsg_cancel(skb, header);
}

int rdma_helper_genlmsg_reply(struct sk_buff *skb, const struct genl_info *info)
{
	return genlmsg_unicast(genl_info_net(info), skb, info->snd_portid);
}

struct sk_buff *rdma_helper_skb_get(struct sk_buff *skb)
{
	return skb_get(skb);
}

/* Takes a reference to the sending socket's file. Returns NULL if the kernel is the sender. */
struct file *rdma_helper_nl_hold_sender(struct sk_buff *request)
{
	struct file *file = NETLINK_CB(request).sk->sk_socket->file;

	return file && !(current->flags & PF_KTHREAD) ? get_file(file) : NULL;
}

/* Acknowledges a request as netlink_rcv_skb() does after a handler has returned. */
void rdma_helper_nl_ack(struct sk_buff *request, const struct nlmsghdr *header, int err,
			const char *words)
{
	struct netlink_ext_ack extack = { ._msg = words };

	if (err != -EINTR && (err || header->nlmsg_flags & NLM_F_ACK))
		netlink_ack(request, (struct nlmsghdr *)header, err, &extack);
}

int rdma_helper_nl_dump_start(struct sk_buff *request, const struct nlmsghdr *header,
			      struct netlink_dump_control *control)
{
	return __netlink_dump_start(request->sk, request, header, control);
}

struct net *rdma_helper_genl_info_net(const struct genl_info *info)
{
	return genl_info_net(info);
}

int rdma_helper_genlmsg_multicast_allns(const struct genl_family *family, struct sk_buff *skb)
{
	return genlmsg_multicast_allns(family, skb, 0, 0);
}

int rdma_helper_genlmsg_multicast_to_device_net(const struct genl_family *family,
						struct ib_device *device, struct sk_buff *skb)
{
	return genlmsg_multicast_netns(family, rdma_dev_net(device), skb, 0, 0, GFP_NOWAIT);
}
