// SPDX-License-Identifier: GPL-2.0
/*
 * Two threads on each CPU use the whole C API on every adapter, and a timer for
 * each adapter the calls for any context, for as long as the module is loaded. The
 * parameter "outcomes" reads as lines of "CALL STATUS COUNT", and a write clears
 * it. "unsettled" reads as how many of the watches and memberships that each
 * adapter keeps throughout are failing. "burst" sets the load.
 */

#include <linux/delay.h>
#include <linux/kthread.h>
#include <linux/module.h>
#include <linux/sched/stat.h>
#include <rdma/ib_cache.h>

#include "soak.h"

#define ADAPTERS 3
#define CALLERS_PER_CPU 2
#define PAUSE_MS (IS_ENABLED(CONFIG_KASAN) ? 200 : 20)
#define TIMER_MS 100
#define ERRNOS (EHWPOISON + 1)

static struct adapter {
	/* Readers keep the device registered. */
	struct rw_semaphore lock;
	struct ib_device *device;
	/* These stay when the adapter goes, so that the others ask for a port that has gone. */
	union ib_gid gid;
	u16 lid;
	struct holding *standing[2];
	/* It runs while the device is registered. */
	struct timer_list timer;
	struct caller in_timer;
} adapters[ADAPTERS];

static unsigned int burst;
module_param(burst, uint, 0644);
MODULE_PARM_DESC(burst, "How many calls that the cache can answer go with each other call");

atomic_t soak_in_softirq, soak_self_released;
module_param_named(in_softirq, soak_in_softirq.counter, int, 0444);
module_param_named(self_released, soak_self_released.counter, int, 0444);

static struct caller *callers;
static unsigned int caller_count;
static atomic_t outcomes[CALLS][ERRNOS];

int soak_count(enum call call, int status)
{
	if (!WARN(status <= -ERRNOS, "call %d gave the kernel-internal errno %d", call, status))
		atomic_inc(&outcomes[call][-min(status, 0)]);
	return status;
}

static int show_outcomes(char *buffer, const struct kernel_param *param)
{
#define X(name) #name,
	static const char *const names[] = { SOAK_CALLS(X) };
	int call, error, count, length = 0;

	for (call = 0; call < CALLS; call++) {
		for (error = 0; error < ERRNOS; error++) {
			count = atomic_read(&outcomes[call][error]);
			if (count && error)
				length += sysfs_emit_at(buffer, length, "%s %pe %d\n", names[call],
							ERR_PTR(-error), count);
			else if (count)
				length += sysfs_emit_at(buffer, length, "%s ok %d\n", names[call], count);
		}
	}
	return length;
}

static int clear_outcomes(const char *value, const struct kernel_param *param)
{
	int call, error;

	for (call = 0; call < CALLS; call++)
		for (error = 0; error < ERRNOS; error++)
			atomic_set(&outcomes[call][error], 0);
	return 0;
}

static const struct kernel_param_ops outcomes_ops = { .set = clear_outcomes, .get = show_outcomes };
module_param_cb(outcomes, &outcomes_ops, NULL, 0600);

static int show_unsettled(char *buffer, const struct kernel_param *param)
{
	int i, j, count = 0;

	for (i = 0; i < ADAPTERS; i++) {
		guard(rwsem_read)(&adapters[i].lock);
		for (j = 0; adapters[i].device && j < ARRAY_SIZE(adapters[i].standing); j++)
			count += !!READ_ONCE(adapters[i].standing[j]->status);
	}
	return sysfs_emit(buffer, "%d\n", count);
}

static const struct kernel_param_ops unsettled_ops = { .get = show_unsettled };
module_param_cb(unsettled, &unsettled_ops, NULL, 0400);

/* Picks a destination. Returns false if that adapter has yet to come. */
static bool choose_ends(const struct adapter *from, struct ends *ends)
{
	static const u16 flags[] = { 0, IBSA_DEST_GRH, IBSA_DEST_LID, IBSA_DEST_SERVICE_ID };
	const struct adapter *to = &adapters[get_random_u32_below(ADAPTERS)];

	*ends = (struct ends){
		.device = from->device,
		.own = from->gid,
		.dest.dgid = to->gid,
		.dest.dlid = READ_ONCE(to->lid),
		.dest.service_id = get_random_u8(),
		.dest.flags = flags[get_random_u32_below(ARRAY_SIZE(flags))],
	};
	return ends->dest.dlid;
}

static int work(void *caller)
{
	while (!kthread_should_stop()) {
		struct adapter *from = &adapters[get_random_u32_below(ADAPTERS)];
		struct ib_port_attr port;
		struct ends ends;
		unsigned int i;

		/* OpenSM shares the emulated CPUs, and must have time left to answer. */
		msleep(get_random_u32_below(PAUSE_MS));
		if (!single_task_running())
			msleep(get_random_u32_below(10 * PAUSE_MS));
		guard(rwsem_read)(&from->lock);
		if (!from->device)
			continue;
		if (!ib_query_port(from->device, 1, &port) && port.lid)
			WRITE_ONCE(from->lid, port.lid);
		for (i = 0; i < READ_ONCE(burst) && choose_ends(from, &ends); i++) {
			soak_call_atomic(caller, &ends, true);
			cond_resched();
		}
		/* After the burst, which would cancel it. */
		if (!choose_ends(from, &ends))
			continue;
		soak_call_atomic(caller, &ends, false);
		soak_call(caller, &ends);
	}
	return 0;
}

static void tick(struct timer_list *timer)
{
	struct adapter *from = container_of(timer, struct adapter, timer);
	struct ends ends;
	unsigned int i;

	for (i = 0; i < READ_ONCE(burst) / 32 && choose_ends(from, &ends); i++)
		soak_call_atomic(&from->in_timer, &ends, true);
	mod_timer(timer, jiffies + msecs_to_jiffies(TIMER_MS));
}

static void start_caller(struct caller *caller)
{
	spin_lock_init(&caller->lock);
	ib_sa_register_client(&caller->client);
}

static void end_caller(struct caller *caller)
{
	int i;

	for (i = 0; i < HANDLES; i++)
		soak_release(caller->holdings[i]);
	ib_sa_unregister_client(&caller->client);
	for (i = 0; i < QUERIES; i++)
		WARN(caller->queries[i].pending, "a callback was lost");
}

static struct ib_client client;

/* Serves sim0 to sim2. */
static int add(struct ib_device *device)
{
	struct ends ends = { .device = device };
	struct adapter *adapter;
	struct ib_port_attr port;
	unsigned int index;

	if (sscanf(dev_name(&device->dev), "sim%u", &index) != 1 || index >= ADAPTERS ||
	    ib_query_port(device, 1, &port) || rdma_query_gid(device, 1, 0, &ends.dest.dgid))
		return -EOPNOTSUPP;
	adapter = &adapters[index];
	ib_set_client_data(device, &client, adapter);
	guard(rwsem_write)(&adapter->lock);
	adapter->device = device;
	adapter->gid = ends.dest.dgid;
	WRITE_ONCE(adapter->lid, port.lid ?: 1);
	adapter->standing[0] = soak_hold(CALL_watch_path, &ends, false);
	adapter->standing[1] = soak_hold(CALL_join, &ends, false);
	timer_setup(&adapter->timer, tick, 0);
	mod_timer(&adapter->timer, jiffies);
	return 0;
}

/* The threads' queries and handles outlive the adapter. */
static void remove(struct ib_device *device, void *data)
{
	struct adapter *adapter = data;

	guard(rwsem_write)(&adapter->lock);
	timer_shutdown_sync(&adapter->timer);
	adapter->device = NULL;
	/* These also wait for a callback that has released itself, and is still in this module. */
	soak_release(adapter->standing[0]);
	soak_release(adapter->standing[1]);
}

static struct ib_client client = { .name = "ibsa_soak", .add = add, .remove = remove };

static void stop(void)
{
	struct caller *caller;
	int i;

	for (caller = callers; caller < callers + caller_count; caller++) {
		kthread_stop(caller->task);
		end_caller(caller);
	}
	ib_unregister_client(&client);
	for (i = 0; i < ADAPTERS; i++)
		end_caller(&adapters[i].in_timer);
	kvfree(callers);
}

static int __init soak_init(void)
{
	unsigned int wanted = num_online_cpus() * CALLERS_PER_CPU;
	int i, ret;

	for (i = 0; i < ADAPTERS; i++) {
		init_rwsem(&adapters[i].lock);
		start_caller(&adapters[i].in_timer);
	}
	ret = ib_register_client(&client);
	if (ret)
		return ret;
	callers = kvcalloc(wanted, sizeof(*callers), GFP_KERNEL);
	for (; callers && caller_count < wanted; caller_count++) {
		struct caller *caller = &callers[caller_count];

		start_caller(caller);
		caller->task = kthread_run_on_cpu(work, caller, cpumask_nth(caller_count / CALLERS_PER_CPU,
									cpu_online_mask), "soak/%u");
		if (IS_ERR(caller->task))
			break;
	}
	if (caller_count == wanted)
		return 0;
	stop();
	return -ENOMEM;
}

static void __exit soak_exit(void)
{
	stop();
}

module_init(soak_init);
module_exit(soak_exit);
MODULE_DESCRIPTION("Uses the whole of ibsa's C API from every CPU");
MODULE_LICENSE("GPL");
