// SPDX-License-Identifier: GPL-2.0
/* Module parameters that sysfs shows, and tracepoints: Rust can define neither. */

#include <linux/module.h>

#include "glue.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

MODULE_VERSION("0.2.0");

static int changed(int error, bool key)
{
	if (!error)
		__ibsa_params_changed(key);
	return error;
}

#define DEFINE_RANGE_OPS(name, min, max)						\
	static int set_##name(const char *value, const struct kernel_param *param)	\
	{										\
		return changed(param_set_uint_minmax(value, param, min, max), false);	\
	}										\
	static const struct kernel_param_ops name##_ops = {				\
		.set = set_##name,							\
		.get = param_get_uint,							\
	}

/* ib_mad would queue any requests beyond 128, while their timeouts run. */
DEFINE_RANGE_OPS(window, 1, 128);
DEFINE_RANGE_OPS(positive, 1, UINT_MAX);
DEFINE_RANGE_OPS(cache_size, 0, 1 << 22);
DEFINE_RANGE_OPS(ms, 0, UINT_MAX);
DEFINE_RANGE_OPS(reply_limit, 1, 1 << 20);

module_param_cb(window, &window_ops, &__ibsa_params.window, 0644);
__MODULE_PARM_TYPE(window, "uint");
MODULE_PARM_DESC(window, "Most requests that a port has outstanding, 1 to 128");

module_param_cb(queue_limit, &positive_ops, &__ibsa_params.queue_limit, 0644);
__MODULE_PARM_TYPE(queue_limit, "uint");
MODULE_PARM_DESC(queue_limit, "Queries that can wait on a port");

module_param_cb(cache_size, &cache_size_ops, &__ibsa_params.cache_size, 0644);
__MODULE_PARM_TYPE(cache_size, "uint");
MODULE_PARM_DESC(cache_size, "Paths that a port caches");

module_param_cb(path_lifetime_ms, &ms_ops, &__ibsa_params.path_lifetime_ms, 0644);
__MODULE_PARM_TYPE(path_lifetime_ms, "uint");
MODULE_PARM_DESC(path_lifetime_ms, "How long a confirmed path serves ibsa_resolve_ah()");

module_param_cb(negative_lifetime_ms, &ms_ops, &__ibsa_params.negative_lifetime_ms, 0644);
__MODULE_PARM_TYPE(negative_lifetime_ms, "uint");
MODULE_PARM_DESC(negative_lifetime_ms, "Longest life of a cached 'no path'");

module_param_cb(stale_lifetime_ms, &ms_ops, &__ibsa_params.stale_lifetime_ms, 0644);
__MODULE_PARM_TYPE(stale_lifetime_ms, "uint");
MODULE_PARM_DESC(stale_lifetime_ms, "How much longer it serves while the SA and the peer are silent");

module_param_cb(twin_max_age_ms, &ms_ops, &__ibsa_params.twin_max_age_ms, 0644);
__MODULE_PARM_TYPE(twin_max_age_ms, "uint");
MODULE_PARM_DESC(twin_max_age_ms, "Oldest confirmation of a path that a connection takes");

module_param_cb(reply_limit_kb, &reply_limit_ops, &__ibsa_params.reply_limit_kb, 0644);
__MODULE_PARM_TYPE(reply_limit_kb, "uint");
MODULE_PARM_DESC(reply_limit_kb, "Largest reply, in KiB");

static int set_sa_key(const char *value, const struct kernel_param *param)
{
	return changed(param_set_ullong(value, param), true);
}

static const struct kernel_param_ops sa_key_ops = {
	.set = set_sa_key,
	.get = param_get_ullong,
};
module_param_cb(sa_key, &sa_key_ops, &__ibsa_params.sa_key, 0600);
__MODULE_PARM_TYPE(sa_key, "ullong");
MODULE_PARM_DESC(sa_key, "The SA_Key, for requests that the SA takes only from trusted ports");

static int set_local_service(const char *value, const struct kernel_param *param)
{
	int error = param_set_bool(value, param);

	if (!error)
		__ibsa_local_service_switched();
	return error;
}

static const struct kernel_param_ops local_service_ops = {
	.flags = KERNEL_PARAM_OPS_FL_NOARG,
	.set = set_local_service,
	.get = param_get_bool,
};
module_param_cb(local_service, &local_service_ops, &__ibsa_params.local_service, 0644);
__MODULE_PARM_TYPE(local_service, "bool");
MODULE_PARM_DESC(local_service, "Answer the path queries of the kernel's own SA client");

static const char *const notices_names[] = {
	[IBSA_NOTICES_MODE_AUTO] = "auto",
	[IBSA_NOTICES_MODE_NONE] = "N",
	[IBSA_NOTICES_MODE_CACHE] = "Y",
};

/* Takes "auto", and whatever a bool parameter takes. */
static int set_notices(const char *value, const struct kernel_param *param)
{
	bool on = true;

	if (value && sysfs_streq(value, notices_names[IBSA_NOTICES_MODE_AUTO])) {
		__ibsa_params.notices = IBSA_NOTICES_MODE_AUTO;
		return 0;
	}
	if (value && kstrtobool(value, &on))
		return -EINVAL;
	__ibsa_params.notices = on ? IBSA_NOTICES_MODE_CACHE : IBSA_NOTICES_MODE_NONE;
	return 0;
}

static int get_notices(char *buffer, const struct kernel_param *param)
{
	return sysfs_emit(buffer, "%s\n", notices_names[__ibsa_params.notices]);
}

static const struct kernel_param_ops notices_ops = {
	.flags = KERNEL_PARAM_OPS_FL_NOARG,
	.set = set_notices,
	.get = get_notices,
};
module_param_cb(notices, &notices_ops, NULL, 0444);
MODULE_PARM_DESC(notices, "Subscribe to the SA's notices: auto (for ULPs that ask), Y (for the cache too) or N");

void ibsa_trace_request(struct ib_device *device, u32 port, u32 tid, u8 method, u16 attribute,
			u16 dlid, u32 timeout_ms, u32 attempt)
{
	if (attempt)
		trace_ibsa_retry(device, port, tid, method, attribute, dlid, timeout_ms, attempt);
	else
		trace_ibsa_request(device, port, tid, method, attribute, dlid, timeout_ms, attempt);
}

void ibsa_trace_reply(struct ib_device *device, u32 port, u32 tid, int error, u32 elapsed_us)
{
	trace_ibsa_reply(device, port, tid, error, elapsed_us);
}

void ibsa_trace_hit(struct ib_device *device, u32 port, const u8 *dgid, u16 dlid, bool stale)
{
	trace_ibsa_hit(device, port, dgid, dlid, stale);
}

void ibsa_trace_miss(struct ib_device *device, u32 port, const u8 *dgid, u16 dlid)
{
	trace_ibsa_miss(device, port, dgid, dlid, 0);
}

void ibsa_trace_invalidate(struct ib_device *device, u32 port, const u8 *dgid, u16 dlid, u32 count)
{
	trace_ibsa_invalidate(device, port, dgid, dlid, count);
}

void ibsa_trace_confirm(struct ib_device *device, u32 port, const u8 *dgid, u16 dlid,
			enum ibsa_path_event event)
{
	trace_ibsa_confirm(device, port, dgid, dlid, event);
}
