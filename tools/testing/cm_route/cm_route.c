// SPDX-License-Identifier: GPL-2.0
/*
 * Resolves a route through rdma_cm, as a ULP in the kernel does.
 *
 * Writing an IPv4 address to the parameter "route" starts it, in the writer's
 * network namespace. Reading gives "pending", "dlid N" or "error N". Writing
 * "destroy" ends the ID. The kernel serialises a module's parameter calls.
 */
#include <linux/inet.h>
#include <linux/module.h>
#include <linux/nsproxy.h>
#include <rdma/rdma_cm.h>

/* Longer than any scenario, so that only an answer or a cancel ends a query. */
#define TIMEOUT_MS (3600 * MSEC_PER_SEC)
#define SERVICE_PORT 7471

static struct rdma_cm_id *cm_id;
/* A DLID, an errno, or 0 while the route is pending. */
static int outcome;

static int handle_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	int err;

	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
		err = rdma_resolve_route(id, TIMEOUT_MS);
		if (err)
			WRITE_ONCE(outcome, err);
		break;
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		WRITE_ONCE(outcome, be32_to_cpu(sa_path_get_dlid(id->route.path_rec)));
		break;
	default:
		WRITE_ONCE(outcome, event->status < 0 ? event->status : -EIO);
	}
	return 0;
}

static void destroy_id(void)
{
	if (cm_id)
		rdma_destroy_id(cm_id);
	cm_id = NULL;
}

static int set_route(const char *value, const struct kernel_param *param)
{
	struct sockaddr_in to = { .sin_family = AF_INET, .sin_port = htons(SERVICE_PORT) };
	struct rdma_cm_id *id;

	destroy_id();
	if (sysfs_streq(value, "destroy"))
		return 0;
	if (!in4_pton(value, -1, (u8 *)&to.sin_addr, '\n', NULL))
		return -EINVAL;

	id = rdma_create_id(current->nsproxy->net_ns, handle_event, NULL, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(id))
		return PTR_ERR(id);
	cm_id = id;
	WRITE_ONCE(outcome, 0);
	return rdma_resolve_addr(id, NULL, (struct sockaddr *)&to, TIMEOUT_MS);
}

static int get_route(char *buffer, const struct kernel_param *param)
{
	int result = READ_ONCE(outcome);

	if (!result)
		return sysfs_emit(buffer, "pending\n");
	return sysfs_emit(buffer, "%s %d\n", result > 0 ? "dlid" : "error", result);
}

static const struct kernel_param_ops route_ops = { .set = set_route, .get = get_route };
module_param_cb(route, &route_ops, NULL, 0600);

module_exit(destroy_id);
MODULE_DESCRIPTION("Resolves a route through rdma_cm, for tests");
MODULE_LICENSE("GPL");
