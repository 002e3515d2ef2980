// SPDX-License-Identifier: GPL-2.0
/*
 * Calls ibsa's C API for scenarios, and holds it against the kernel's own SA
 * client. Write "COMMAND DEVICE PORT ARGUMENT..." to the parameter "run", then
 * read the outcome from it. A comparison fails with -EDOM if the two disagree.
 */

#include <linux/module.h>

#include "probe.h"

struct adapter {
	struct list_head link;
	struct ib_device *device;
};

/* Held for the length of a command, which keeps every adapter registered. */
static DEFINE_MUTEX(lock);
static LIST_HEAD(adapters);
static char outcome[2048];

void probe_say(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(outcome, sizeof(outcome), format, arguments);
	va_end(arguments);
}

struct ib_device *probe_device(const char *name)
{
	struct adapter *adapter;

	list_for_each_entry(adapter, &adapters, link)
		if (!strcmp(dev_name(&adapter->device->dev), name))
			return adapter->device;
	return NULL;
}

/* The start of ib_core's private struct ib_gid_table_entry. */
struct gid_entry {
	struct kref kref;
	struct work_struct del_work;
	struct ib_gid_attr attr;
};

int probe_gid_references(struct ib_device *device, u32 port)
{
	int slot, sum = 0;

	for (slot = 0; slot < device->port_data[port].immutable.gid_tbl_len; slot++) {
		const struct ib_gid_attr *attr = rdma_get_gid_attr(device, port, slot);
		const struct kref *kref;
		unsigned int held;

		if (IS_ERR(attr))
			continue;
		kref = &container_of(attr, struct gid_entry, attr)->kref;
		held = kref_read(kref);
		rdma_put_gid_attr(attr);
		WARN_ONCE(kref_read(kref) != held - 1, "struct gid_entry no longer matches ib_core");
		sum += held - 1;
	}
	return sum;
}

/* A command takes the rest of its line, or else the options in it. */
static const struct {
	const char *name;
	int (*run)(struct ib_device *device, u32 port, const char *arguments);
	int (*call)(const struct probe_options *options);
} commands[] = {
	{ "paths", probe_paths },
	{ "members", probe_members },
	{ "path", probe_path },
	{ "member", probe_member },
	{ "lids", probe_lids },
	{ "query", .call = probe_query },
	{ "results", .call = probe_results },
	{ "cancel", .call = probe_cancel },
	{ "services", .call = probe_services },
	{ "guids", .call = probe_guids },
	{ "resolve", .call = probe_resolve },
	{ "multipath", .call = probe_multipath },
	{ "lookup", .call = probe_lookup },
	{ "parity", .call = probe_parity },
	{ "watch", .call = probe_watch },
	{ "subscribe", .call = probe_subscribe },
	{ "join", .call = probe_join },
	{ "heard", .call = probe_heard },
	{ "quit", .call = probe_quit },
	{ "release", .call = probe_release },
	{ "time_ah", .call = probe_time_ah },
	{ "time_hits", .call = probe_time_hits },
	{ "time_queries", .call = probe_time_queries },
	{ "time_prefetch", .call = probe_time_prefetch },
	{ "time_invalidate", .call = probe_time_invalidate },
	{ "gather_notices", .call = probe_gather_notices },
	{ "time_notices", .call = probe_time_notices },
	{ "metronome", .call = probe_metronome },
	{ "lateness", .call = probe_lateness },
};

static int run(const char *line, const struct kernel_param *param)
{
	struct probe_options options;
	char command[16], name[16];
	struct ib_device *device;
	int i, length;
	u32 port;

	guard(mutex)(&lock);
	probe_say("bad command");
	if (sscanf(line, "%15s %15s %u%n", command, name, &port, &length) != 3)
		return -EINVAL;
	device = probe_device(name);
	if (!device)
		return -ENODEV;
	for (i = 0; i < ARRAY_SIZE(commands); i++) {
		if (strcmp(command, commands[i].name))
			continue;
		if (commands[i].run)
			return commands[i].run(device, port, line + length);
		return probe_parse(&options, device, port, line + length) ?: commands[i].call(&options);
	}
	return -EINVAL;
}

static int show(char *buffer, const struct kernel_param *param)
{
	return sysfs_emit(buffer, "%s\n", outcome);
}

static const struct kernel_param_ops run_ops = { .set = run, .get = show };
module_param_cb(run, &run_ops, NULL, 0600);

static struct ib_client client;

static int add(struct ib_device *device)
{
	struct adapter *adapter = kzalloc(sizeof(*adapter), GFP_KERNEL);

	if (!adapter)
		return -ENOMEM;
	adapter->device = device;
	ib_set_client_data(device, &client, adapter);
	guard(mutex)(&lock);
	list_add(&adapter->link, &adapters);
	return 0;
}

static void remove(struct ib_device *device, void *data)
{
	struct adapter *adapter = data;

	guard(mutex)(&lock);
	list_del(&adapter->link);
	kfree(adapter);
}

static struct ib_client client = { .name = "ibsa_probe", .add = add, .remove = remove };

static int __init probe_init(void)
{
	return ib_register_client(&client);
}

static void __exit probe_exit(void)
{
	probe_end_upkeep();
	probe_release(NULL);
	probe_end_batch();
	ib_unregister_client(&client);
}

module_init(probe_init);
module_exit(probe_exit);
MODULE_DESCRIPTION("Calls ibsa's C API, for tests");
MODULE_LICENSE("GPL");
