// SPDX-License-Identifier: GPL-2.0
/*
 * Holds ibsa against the kernel's own SA client. Write "COMMAND DEVICE PORT
 * ARGUMENT..." to the parameter "run", then read the outcome from it. A write
 * fails with -EDOM if the two disagree.
 */

#include <linux/module.h>

#include "oracle.h"

struct adapter {
	struct list_head link;
	struct ib_device *device;
};

/* Held for the length of a command, which keeps every adapter registered. */
static DEFINE_MUTEX(lock);
static LIST_HEAD(adapters);
static char outcome[512];

void oracle_say(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(outcome, sizeof(outcome), format, arguments);
	va_end(arguments);
}

struct ib_device *oracle_device(const char *name)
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

int oracle_gid_references(struct ib_device *device, u32 port)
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

static const struct {
	const char *name;
	int (*run)(struct ib_device *device, u32 port, const char *arguments);
} commands[] = {
	{ "paths", oracle_paths },
	{ "members", oracle_members },
	{ "path", oracle_path },
	{ "member", oracle_member },
	{ "lids", oracle_lids },
};

static int run(const char *line, const struct kernel_param *param)
{
	char command[16], name[16];
	struct ib_device *device;
	int i, length;
	u32 port;

	guard(mutex)(&lock);
	oracle_say("bad command");
	if (sscanf(line, "%15s %15s %u%n", command, name, &port, &length) != 3)
		return -EINVAL;
	device = oracle_device(name);
	if (!device)
		return -ENODEV;
	for (i = 0; i < ARRAY_SIZE(commands); i++)
		if (!strcmp(command, commands[i].name))
			return commands[i].run(device, port, line + length);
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

static struct ib_client client = { .name = "ibsa_oracle", .add = add, .remove = remove };

static int __init oracle_init(void)
{
	return ib_register_client(&client);
}

static void __exit oracle_exit(void)
{
	ib_unregister_client(&client);
}

module_init(oracle_init);
module_exit(oracle_exit);
MODULE_DESCRIPTION("Compares ibsa with the kernel's SA client");
MODULE_LICENSE("GPL");
