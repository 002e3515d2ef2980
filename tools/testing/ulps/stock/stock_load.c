// SPDX-License-Identifier: GPL-2.0
/*
 * A ULP that knows nothing of ibsa, which can therefore come and go under it. A
 * thread for each of sim0 to sim2 asks the kernel's client for paths with the masks
 * of IPoIB, SRP and rdma_cm, and cancels some. The parameters count the outcomes.
 */

#include <linux/delay.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <rdma/ib_cache.h>
#include <rdma/ib_sa.h>
#include <rdma/ibsa_backport.h>

#define ADAPTERS 3
#define TIMEOUT_MS 20000
/* OpenSM shares the emulated CPUs, and loses its subnet if it is left no time. */
#define QUERIES (IS_ENABLED(CONFIG_KASAN) ? 2 : 32)
#define PAUSE_MS (IS_ENABLED(CONFIG_KASAN) ? 1000 : 100)

struct query {
	struct ib_sa_query *pending;
	__be64 guid;
	int id;
};

/* A GID stays when its adapter goes, so that the others ask for a port that has gone. */
static struct adapter {
	struct ib_device *device;
	union ib_gid gid;
	struct task_struct *task;
	struct ib_sa_client client;
	struct query queries[QUERIES];
} adapters[ADAPTERS];

/* Held to submit, to cancel and in the callback, as IPoIB holds its own. */
static DEFINE_SPINLOCK(lock);

static unsigned int served, asked, cancelled, failed;
module_param(served, uint, 0444);
MODULE_PARM_DESC(served, "Paths from a local service");
module_param(asked, uint, 0444);
MODULE_PARM_DESC(asked, "Paths that the kernel's client got from the SA");
module_param(cancelled, uint, 0444);
module_param(failed, uint, 0444);

static void answered(int status, struct sa_path_rec *rec, ibsa_path_count_t count, void *context)
{
	struct query *query = context;

	might_sleep();
	guard(spinlock_irqsave)(&lock);
	WARN(!query->pending, "a callback ran twice");
	query->pending = NULL;
	if (status == -EINTR) {
		cancelled++;
	} else if (status) {
		failed++;
	} else {
		WARN(rec->dgid.global.interface_id != query->guid, "a path leads to another port");
		/* Only a local service says what a path is good for. */
		if (rec->flags)
			served++;
		else
			asked++;
	}
}

static void ask(struct adapter *from, struct query *query)
{
	/* Most are of the kinds that a cache can answer. */
	const u32 kind = get_random_u32_below(16);
	const struct adapter *to = &adapters[get_random_u32_below(ADAPTERS)];
	ib_sa_comp_mask mask = IB_SA_PATH_REC_DGID | IB_SA_PATH_REC_SGID | IB_SA_PATH_REC_PKEY |
			       IB_SA_PATH_REC_NUMB_PATH;
	struct sa_path_rec rec = {
		.rec_type = SA_PATH_REC_TYPE_IB,
		.service_id = cpu_to_be64(1),
		.pkey = cpu_to_be16(IB_DEFAULT_PKEY_FULL),
		.numb_path = 1,
		.reversible = 1,
	};

	mask |= kind ? IB_SA_PATH_REC_SERVICE_ID : IB_SA_PATH_REC_TRAFFIC_CLASS;
	if (kind % 2)
		mask |= IB_SA_PATH_REC_REVERSIBLE | IB_SA_PATH_REC_QOS_CLASS;

	guard(spinlock_irqsave)(&lock);
	if (query->pending || !to->gid.global.interface_id)
		return;
	rec.sgid = from->gid;
	rec.dgid = to->gid;
	query->guid = rec.dgid.global.interface_id;
	query->id = ib_sa_path_rec_get(&from->client, from->device, 1, &rec, mask, TIMEOUT_MS,
				       GFP_ATOMIC, answered, query, &query->pending);
	if (query->pending && !get_random_u32_below(16))
		ib_sa_cancel_query(query->id, query->pending);
}

static int work(void *data)
{
	struct adapter *from = data;
	int i;

	while (!kthread_should_stop()) {
		for (i = 0; i < QUERIES; i++)
			ask(from, &from->queries[i]);
		msleep(get_random_u32_below(2 * PAUSE_MS));
	}
	return 0;
}

static struct ib_client client;

static int add(struct ib_device *device)
{
	struct adapter *adapter;
	unsigned int index;
	union ib_gid gid;

	if (sscanf(dev_name(&device->dev), "sim%u", &index) != 1 || index >= ADAPTERS ||
	    rdma_query_gid(device, 1, 0, &gid))
		return -EOPNOTSUPP;
	adapter = &adapters[index];
	adapter->device = device;
	scoped_guard(spinlock_irqsave, &lock)
		adapter->gid = gid;
	ib_sa_register_client(&adapter->client);
	ib_set_client_data(device, &client, adapter);
	adapter->task = kthread_run(work, adapter, "stock_load/%u", index);
	return PTR_ERR_OR_ZERO(adapter->task);
}

static void remove(struct ib_device *device, void *data)
{
	struct adapter *adapter = data;
	struct query *query;

	kthread_stop(adapter->task);
	for (query = adapter->queries; query < adapter->queries + QUERIES; query++) {
		guard(spinlock_irqsave)(&lock);
		if (query->pending)
			ib_sa_cancel_query(query->id, query->pending);
	}
	ib_sa_unregister_client(&adapter->client);
	for (query = adapter->queries; query < adapter->queries + QUERIES; query++)
		WARN(query->pending, "a callback was lost");
}

static struct ib_client client = { .name = "stock_load", .add = add, .remove = remove };

static int __init stock_load_init(void)
{
	return ib_register_client(&client);
}

static void __exit stock_load_exit(void)
{
	ib_unregister_client(&client);
}

module_init(stock_load_init);
module_exit(stock_load_exit);
MODULE_DESCRIPTION("Asks the kernel's SA client for paths, for tests");
MODULE_LICENSE("GPL");
