/* SPDX-License-Identifier: GPL-2.0 */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM ibsa

#if !defined(_IBSA_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define _IBSA_TRACE_H

#include <linux/tracepoint.h>
#include <rdma/ib_verbs.h>

#include "glue.h"

DECLARE_EVENT_CLASS(ibsa_post,
		    TP_PROTO(struct ib_device *device, u32 port, u32 tid, u8 method,
			     u16 attribute, u16 dlid, u32 timeout_ms, u32 attempt),
		    TP_ARGS(device, port, tid, method, attribute, dlid, timeout_ms, attempt),
		    TP_STRUCT__entry(__array(char, device, IB_DEVICE_NAME_MAX)
				     __field(u32, port)
				     __field(u32, tid)
				     __field(u32, timeout_ms)
				     __field(u32, attempt)
				     __field(u16, attribute)
				     __field(u16, dlid)
				     __field(u8, method)),
		    TP_fast_assign(strscpy_pad(__entry->device, device->name, IB_DEVICE_NAME_MAX);
				   __entry->port = port;
				   __entry->tid = tid;
				   __entry->timeout_ms = timeout_ms;
				   __entry->attempt = attempt;
				   __entry->attribute = attribute;
				   __entry->dlid = dlid;
				   __entry->method = method;),
		    TP_printk("%s:%u tid=%08x method=%#x attribute=%#x dlid=%u timeout_ms=%u attempt=%u",
			      __entry->device, __entry->port, __entry->tid, __entry->method,
			      __entry->attribute, __entry->dlid, __entry->timeout_ms,
			      __entry->attempt));

DEFINE_EVENT(ibsa_post, ibsa_request,
	     TP_PROTO(struct ib_device *device, u32 port, u32 tid, u8 method,
		      u16 attribute, u16 dlid, u32 timeout_ms, u32 attempt),
	     TP_ARGS(device, port, tid, method, attribute, dlid, timeout_ms, attempt));

DEFINE_EVENT(ibsa_post, ibsa_retry,
	     TP_PROTO(struct ib_device *device, u32 port, u32 tid, u8 method,
		      u16 attribute, u16 dlid, u32 timeout_ms, u32 attempt),
	     TP_ARGS(device, port, tid, method, attribute, dlid, timeout_ms, attempt));

TRACE_EVENT(ibsa_reply,
	    TP_PROTO(struct ib_device *device, u32 port, u32 tid, int error, u32 elapsed_us),
	    TP_ARGS(device, port, tid, error, elapsed_us),
	    TP_STRUCT__entry(__array(char, device, IB_DEVICE_NAME_MAX)
			     __field(u32, port)
			     __field(u32, tid)
			     __field(int, error)
			     __field(u32, elapsed_us)),
	    TP_fast_assign(strscpy_pad(__entry->device, device->name, IB_DEVICE_NAME_MAX);
			   __entry->port = port;
			   __entry->tid = tid;
			   __entry->error = error;
			   __entry->elapsed_us = elapsed_us;),
	    TP_printk("%s:%u tid=%08x error=%d elapsed_us=%u", __entry->device, __entry->port,
		      __entry->tid, __entry->error, __entry->elapsed_us));

DECLARE_EVENT_CLASS(ibsa_cache,
		    TP_PROTO(struct ib_device *device, u32 port, const u8 *dgid, u16 dlid,
			     u32 value),
		    TP_ARGS(device, port, dgid, dlid, value),
		    TP_STRUCT__entry(__array(char, device, IB_DEVICE_NAME_MAX)
				     __array(u8, dgid, 16)
				     __field(u32, port)
				     __field(u32, value)
				     __field(u16, dlid)),
		    TP_fast_assign(strscpy_pad(__entry->device, device->name, IB_DEVICE_NAME_MAX);
				   memcpy(__entry->dgid, dgid, 16);
				   __entry->port = port;
				   __entry->value = value;
				   __entry->dlid = dlid;),
		    TP_printk("%s:%u dgid=%pI6c dlid=%u", __entry->device, __entry->port,
			      __entry->dgid, __entry->dlid));

DEFINE_EVENT(ibsa_cache, ibsa_miss,
	     TP_PROTO(struct ib_device *device, u32 port, const u8 *dgid, u16 dlid,
		      u32 value),
	     TP_ARGS(device, port, dgid, dlid, value));

DEFINE_EVENT_PRINT(ibsa_cache, ibsa_hit,
		   TP_PROTO(struct ib_device *device, u32 port, const u8 *dgid, u16 dlid,
			    u32 value),
		   TP_ARGS(device, port, dgid, dlid, value),
		   TP_printk("%s:%u dgid=%pI6c dlid=%u stale=%u", __entry->device,
			     __entry->port, __entry->dgid, __entry->dlid, __entry->value));

DEFINE_EVENT_PRINT(ibsa_cache, ibsa_invalidate,
		   TP_PROTO(struct ib_device *device, u32 port, const u8 *dgid, u16 dlid,
			    u32 value),
		   TP_ARGS(device, port, dgid, dlid, value),
		   TP_printk("%s:%u dgid=%pI6c dlid=%u count=%u", __entry->device,
			     __entry->port, __entry->dgid, __entry->dlid, __entry->value));

TRACE_DEFINE_ENUM(IBSA_PATH_PEER_REPLIED);
TRACE_DEFINE_ENUM(IBSA_PATH_PEER_SILENT);
TRACE_DEFINE_ENUM(IBSA_PATH_FOUND_WRONG);

DEFINE_EVENT_PRINT(ibsa_cache, ibsa_confirm,
		   TP_PROTO(struct ib_device *device, u32 port, const u8 *dgid, u16 dlid,
			    u32 value),
		   TP_ARGS(device, port, dgid, dlid, value),
		   TP_printk("%s:%u dgid=%pI6c dlid=%u outcome=%s", __entry->device,
			     __entry->port, __entry->dgid, __entry->dlid,
			     __print_symbolic(__entry->value,
					      { IBSA_PATH_PEER_REPLIED, "peer_replied" },
					      { IBSA_PATH_PEER_SILENT, "peer_silent" },
					      { IBSA_PATH_FOUND_WRONG, "found_wrong" })));

#endif /* _IBSA_TRACE_H */

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
