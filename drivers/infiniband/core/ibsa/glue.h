/* SPDX-License-Identifier: GPL-2.0 */
/* What glue.c defines for the Rust side. */
#ifndef _IBSA_GLUE_H
#define _IBSA_GLUE_H

#include <linux/tracepoint.h>
#include <rdma/ib_verbs.h>

/* What a port subscribes to. */
enum ibsa_notices_mode {
	IBSA_NOTICES_MODE_AUTO,		/* what ULPs ask for */
	IBSA_NOTICES_MODE_NONE,		/* nothing, and it takes no Reports */
	IBSA_NOTICES_MODE_CACHE,	/* what ULPs ask for, and the traps that outdate paths */
};

/* The outcome of confirming a cached path. */
enum ibsa_path_event {
	IBSA_PATH_PEER_REPLIED,
	IBSA_PATH_PEER_SILENT,
	IBSA_PATH_FOUND_WRONG,
};

struct ibsa_params {
	unsigned int window;
	unsigned int queue_limit;
	unsigned int cache_size;
	unsigned int path_lifetime_ms;
	unsigned int negative_lifetime_ms;
	unsigned int stale_lifetime_ms;
	unsigned int twin_max_age_ms;
	unsigned int reply_limit_kb;
	unsigned int notices;		/* enum ibsa_notices_mode */
	bool local_service;
	u64 sa_key;
};

extern struct tracepoint __tracepoint_ibsa_hit;

/* What the Rust side defines for glue.c. The underscores keep these symbols from being exported. */
extern struct ibsa_params __ibsa_params;
void __ibsa_params_changed(bool key);
void __ibsa_local_service_switched(void);

void ibsa_trace_request(struct ib_device *device, u32 port, u32 tid, u8 method, u16 attribute,
			u16 dlid, u32 timeout_ms, u32 attempt);
void ibsa_trace_reply(struct ib_device *device, u32 port, u32 tid, int error, u32 elapsed_us);
void ibsa_trace_hit(struct ib_device *device, u32 port, const u8 *dgid, u16 dlid, bool stale);
void ibsa_trace_miss(struct ib_device *device, u32 port, const u8 *dgid, u16 dlid);
void ibsa_trace_invalidate(struct ib_device *device, u32 port, const u8 *dgid, u16 dlid, u32 count);
void ibsa_trace_confirm(struct ib_device *device, u32 port, const u8 *dgid, u16 dlid,
			enum ibsa_path_event event);

#endif /* _IBSA_GLUE_H */
