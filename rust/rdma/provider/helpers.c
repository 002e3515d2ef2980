// SPDX-License-Identifier: GPL-2.0
/* Functions for the macros and inline functions that the provider cannot call. */

#include <linux/irq_work.h>
#include <linux/module.h>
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
