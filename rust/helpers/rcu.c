// SPDX-License-Identifier: GPL-2.0
/* Runs RCU callbacks in process context, from a static work item, which Rust cannot define. */

#include <linux/llist.h>
#include <linux/rcupdate.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

static LLIST_HEAD(rdma_deferred);

static void rdma_run_deferred(struct work_struct *work)
{
	struct llist_node *node, *next;

	llist_for_each_safe(node, next, llist_reverse_order(llist_del_all(&rdma_deferred))) {
		struct rcu_head *head = (struct rcu_head *)node;

		head->func(head);
		cond_resched();
	}
}

static DECLARE_WORK(rdma_deferred_work, rdma_run_deferred);

/* RCU is done with the head once it has invoked the callback, so the head serves as llist node. */
void rdma_helper_defer(struct rcu_head *head, rcu_callback_t func)
{
	BUILD_BUG_ON(offsetof(struct rcu_head, next) != offsetof(struct llist_node, next));
	head->func = func;
	llist_add((struct llist_node *)head, &rdma_deferred);
	queue_work(system_dfl_wq, &rdma_deferred_work);
}

bool rdma_helper_in_deferred(void)
{
	return current_work() == &rdma_deferred_work;
}

void rdma_helper_flush_deferred(void)
{
	flush_work(&rdma_deferred_work);
}

void rdma_helper_kfree_rcu(struct rcu_head *head)
{
	struct { struct rcu_head head; } *object = (void *)head;

	kfree_rcu(object, head);
}
