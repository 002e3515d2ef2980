// SPDX-License-Identifier: GPL-2.0
#include <linux/module.h>
#include <rdma/ibsa.h>

#define PORT 1

struct sample {
	struct ib_event_handler events;
	struct mutex lock; /* for the two fields below */
	struct ibsa_handle *watch;
	u32 sm_lid;
};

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

/* At boot a port has no subnet manager yet, and later it can get another. */
static void follow_sm(struct sample *sample)
{
	struct ib_device *device = sample->events.device;
	struct ibsa_dest dest = { .flags = IBSA_DEST_LID };
	struct ibsa_handle *watch;
	struct ib_port_attr port;

	guard(mutex)(&sample->lock);
	if (ib_query_port(device, PORT, &port) || !port.sm_lid) {
		ibdev_info(device, "C: waiting for a subnet manager\n");
		return;
	}
	if (port.sm_lid == sample->sm_lid)
		return;

	dest.dlid = port.sm_lid;
	watch = ibsa_watch_path(device, PORT, &dest, path_changed, device);
	if (IS_ERR(watch)) {
		ibdev_warn(device, "C: no watch until the next event: %pe\n", watch);
		return;
	}
	if (sample->watch)
		ibsa_release(sample->watch);
	sample->watch = watch;
	sample->sm_lid = port.sm_lid;
}

static void handle_event(struct ib_event_handler *events, struct ib_event *event)
{
	follow_sm(container_of(events, struct sample, events));
}

static int add(struct ib_device *device)
{
	struct sample *sample;

	if (!rdma_is_port_valid(device, PORT) || !rdma_cap_ib_sa(device, PORT))
		return -EOPNOTSUPP;
	sample = kzalloc_obj(*sample);
	if (!sample)
		return -ENOMEM;
	mutex_init(&sample->lock);
	ib_set_client_data(device, &client, sample);

	/* The handler comes first, so that no change falls between the two. */
	INIT_IB_EVENT_HANDLER(&sample->events, device, handle_event);
	ib_register_event_handler(&sample->events);
	follow_sm(sample);
	return 0;
}

static void remove(struct ib_device *device, void *data)
{
	struct sample *sample = data;

	ib_unregister_event_handler(&sample->events);
	if (sample->watch)
		ibsa_release(sample->watch);
	mutex_destroy(&sample->lock);
	kfree(sample);
}

static struct ib_client client = { .name = KBUILD_MODNAME, .add = add, .remove = remove };

module_driver(client, ib_register_client, ib_unregister_client);
MODULE_DESCRIPTION("Watches the path to each adapter's subnet manager");
MODULE_LICENSE("GPL");
