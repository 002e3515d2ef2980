// SPDX-License-Identifier: GPL-2.0
/* Functions for the macros and inline functions that the provider cannot call. */

#include <linux/irq_work.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/uaccess.h>
#include <rdma/ib_verbs.h>

#include "../../helpers/spinlock.c"

struct ib_device *provider_helper_alloc_device(size_t size, struct device *parent)
{
	struct ib_device *device = _ib_alloc_device(size, &init_net);

	if (device) {
		device->node_type = RDMA_NODE_IB_CA;
		device->dev.parent = parent;
	}
	return device;
}

void provider_helper_init_irq_work(struct irq_work *work, void (*func)(struct irq_work *))
{
	init_irq_work(work, func);
}

void provider_helper_module_get(void)
{
	__module_get(THIS_MODULE);
}

void provider_helper_module_put(void)
{
	module_put(THIS_MODULE);
}

/* Has libibverbs take the device for a QLogic adapter of ABI 1, whose queues are not mapped. */
void provider_helper_offer_user_verbs(struct ib_device *device)
{
	device->ops.driver_id = RDMA_DRIVER_QIB;
	device->ops.uverbs_abi_ver = 1;
	device->uverbs_cmd_mask |= BIT_ULL(IB_USER_VERBS_CMD_POST_SEND) |
				   BIT_ULL(IB_USER_VERBS_CMD_POST_RECV) |
				   BIT_ULL(IB_USER_VERBS_CMD_POST_SRQ_RECV) |
				   BIT_ULL(IB_USER_VERBS_CMD_POLL_CQ) |
				   BIT_ULL(IB_USER_VERBS_CMD_REQ_NOTIFY_CQ);
}

/* Returns the page's kernel address, or 0. */
u64 provider_helper_pin_page(u64 address, bool writable)
{
	unsigned int flags = FOLL_LONGTERM | (writable ? FOLL_WRITE : 0);
	struct page *page;

	cond_resched();
	if (pin_user_pages_fast(address, 1, flags, &page) != 1)
		return 0;
	return (unsigned long)page_address(page);
}

void provider_helper_unpin_page(u64 kernel_address, bool dirty)
{
	struct page *page = virt_to_page((void *)(unsigned long)kernel_address);

	unpin_user_pages_dirty_lock(&page, 1, dirty);
}

bool provider_helper_copy_from_user(u8 *to, u64 from, size_t length)
{
	return !copy_from_user(to, u64_to_user_ptr(from), length);
}
