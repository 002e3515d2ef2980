// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>
#include <rdma/ibsa.h>

#define PORT 1

static struct ib_client client;

/* A sender would create its address handle here, with rdma_create_ah(). */
static void path_changed(int status, const struct ibsa_ah *ah, void *device)
{
	if (status)
		ibdev_info(device, "C: no path: %pe\n", ERR_PTR(status));
	else
		ibdev_info(device, "C: LID %u, MTU %d\n", rdma_ah_get_dlid(&ah->attr),
			   ib_mtu_enum_to_int(ah->mtu));
}

static int add(struct ib_device *device)
{
	struct ibsa_dest dest = { .flags = IBSA_DEST_LID };
	struct ibsa_handle *watch;
	struct ib_port_attr port;
	int err = ib_query_port(device, PORT, &port);

	if (err)
		return err;
	dest.dlid = port.sm_lid;
	watch = ibsa_watch_path(device, PORT, &dest, path_changed, device);
	if (IS_ERR(watch))
		return PTR_ERR(watch);
	ib_set_client_data(device, &client, watch);
	return 0;
}

static void remove(struct ib_device *device, void *watch)
{
	ibsa_release(watch);
}

static struct ib_client client = { .name = KBUILD_MODNAME, .add = add, .remove = remove };

module_driver(client, ib_register_client, ib_unregister_client);
MODULE_DESCRIPTION("Watches the path to each adapter's subnet manager");
MODULE_LICENSE("GPL");
