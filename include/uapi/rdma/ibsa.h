/* SPDX-License-Identifier: ((GPL-2.0 WITH Linux-syscall-note) OR BSD-3-Clause) */
/* The generic netlink family of ibsa. Documentation/netlink/specs/ibsa.yaml describes it. */

#ifndef _UAPI_RDMA_IBSA_H
#define _UAPI_RDMA_IBSA_H

#define IBSA_FAMILY_NAME	"ibsa"
#define IBSA_FAMILY_VERSION	1
#define IBSA_MCGRP_MONITOR	"monitor"

/*
 * Integers are in host order. A GID is 16 bytes in network order. A record is
 * in the wire format of the InfiniBand specification.
 */
enum {
	IBSA_A_DEVICE = 1,	/* string */
	IBSA_A_PORT,		/* u32 */
	IBSA_A_TIMEOUT_MS,	/* u32, 1 to 60000; 5000 if absent */

	IBSA_A_DGID,		/* GID */
	IBSA_A_DLID,		/* u16 */
	IBSA_A_SGID,		/* GID */
	IBSA_A_PKEY,		/* u16 */
	IBSA_A_SERVICE_ID,	/* u64 */
	IBSA_A_QOS_CLASS,	/* u16 */
	IBSA_A_GRH,		/* flag */

	IBSA_A_STATE,		/* u8, PortState */
	IBSA_A_GID,		/* GID */
	IBSA_A_LID,		/* u32 */
	IBSA_A_LMC,		/* u8 */
	IBSA_A_SM_LID,		/* u32 */
	IBSA_A_SM_SL,		/* u8 */
	IBSA_A_OPA,		/* flag */
	IBSA_A_CONTACT,		/* u8, enum ibsa_contact */
	IBSA_A_CLASS_PORT_INFO,	/* record */
	IBSA_A_NOTICES,		/* u8, enum ibsa_notices */
	IBSA_A_CACHED,		/* u32 */
	IBSA_A_WAITING,		/* u32 */
	IBSA_A_COUNTERS,	/* u64 for each enum ibsa_counter; later versions append */
	IBSA_A_LATENCY,		/* u64 for each bucket: i counts round trips of at most
				 * 2^(i + 4) us that no earlier one does; the last, all others
				 */

	IBSA_A_PATH,		/* PathRecord */
	IBSA_A_ERROR,		/* u32, a positive errno in place of a result */
	IBSA_A_STALE,		/* flag */
	IBSA_A_AGE_MS,		/* u32 */
	IBSA_A_HITS,		/* u32 */
	IBSA_A_COUNT,		/* u32 */

	IBSA_A_SL,		/* u8 */
	IBSA_A_RATE,		/* u8, rate code */
	IBSA_A_PATH_BITS = 34,	/* u8 */
	IBSA_A_PKEY_INDEX,	/* u16 */
	IBSA_A_SGID_INDEX,	/* u8 */

	IBSA_A_SOURCES,		/* GIDs, back to back */
	IBSA_A_DESTINATIONS,	/* GIDs, back to back */
	IBSA_A_FAILOVER,	/* flag */

	IBSA_A_MEMBER,		/* MCMemberRecord */
	IBSA_A_MASK,		/* u64, component mask */
	IBSA_A_HELD,		/* flag: made through this family */

	IBSA_A_GUID,		/* u64 */
	IBSA_A_RESTORING,	/* flag */
	IBSA_A_NODE_TYPE,	/* u8 */
	IBSA_A_DESCRIPTION,	/* up to 64 bytes from the fabric, which need not be text */

	IBSA_A_ATTRIBUTE,	/* u16, attribute ID */
	IBSA_A_RECORD,		/* record, up to 200 bytes in a request */

	IBSA_A_EVENT,		/* u8, enum ibsa_event */
	IBSA_A_NOTICE,		/* Notice */

	IBSA_A_LOCAL_SERVICE,	/* u8, enum ibsa_server */
	IBSA_A_HOLD_S,		/* u32, at most 43200; in a reply, the time that is left */
	IBSA_A_LAST_REPLY_MS,	/* u64, how long ago an SA last answered, other than with BUSY */
	IBSA_A_CONFIRMED_BY,	/* u8, enum ibsa_confirmer */

	__IBSA_A_MAX,
	IBSA_A_MAX = (__IBSA_A_MAX - 1)
};

/*
 * Every request but PORT_GET needs DEVICE and PORT. "scope" stands for the
 * optional SGID, PKEY, SERVICE_ID and QOS_CLASS, "dest" for DGID or DLID.
 * Requests marked * need CAP_NET_ADMIN, and take TIMEOUT_MS.
 */
enum {
	/* dump -> DEVICE PORT STATE GID LID LMC SM_LID SM_SL [GRH] [OPA] CONTACT
	 *	   [CLASS_PORT_INFO] NOTICES CACHED WAITING COUNTERS LATENCY LOCAL_SERVICE
	 *	   [HOLD_S] [LAST_REPLY_MS]
	 */
	IBSA_CMD_PORT_GET = 1,
	/* do* dest scope -> PATH [STALE] */
	IBSA_CMD_PATH_GET,
	/* do* dest scope [GRH] -> PATH [STALE] DLID SL RATE PATH_BITS PKEY_INDEX,
	 *			   and with a GRH: GRH SGID_INDEX
	 */
	IBSA_CMD_AH_GET,
	/*
	 * dump -> the query as MASK RECORD, PATH or ERROR,
	 * [STALE] CONFIRMED_BY AGE_MS [HOLD_S] HITS
	 */
	IBSA_CMD_CACHE_GET,
	/* do* [dest] -> COUNT */
	IBSA_CMD_CACHE_FLUSH,
	/* do* [dest] scope [HOLD_S] -> COUNT */
	IBSA_CMD_CACHE_PREFETCH,
	/* dump* [SOURCES] DESTINATIONS scope [GRH] [COUNT] [FAILOVER]
	 *	-> SGID DGID, and ERROR or what AH_GET replies
	 */
	IBSA_CMD_MULTIPATH_GET,
	/* dump -> GID (the MGID) [HELD], and MEMBER or ERROR */
	IBSA_CMD_MCAST_GET,
	/* do* MEMBER MASK -> MEMBER; the membership lasts until MCAST_LEAVE */
	IBSA_CMD_MCAST_JOIN,
	/* do* GID */
	IBSA_CMD_MCAST_LEAVE,
	/* dump -> GID SGID_INDEX [RESTORING] */
	IBSA_CMD_ALIAS_GET,
	/* do* [GUID] -> GID SGID_INDEX */
	IBSA_CMD_ALIAS_ADD,
	/* do* GUID */
	IBSA_CMD_ALIAS_DEL,
	/* do* dest -> GID LID LMC NODE_TYPE DESCRIPTION */
	IBSA_CMD_LOOKUP_GET,
	/* do* -> COUNT */
	IBSA_CMD_LOOKUP_PREFETCH,
	/* dump* ATTRIBUTE MASK RECORD -> RECORD: a GetTable, never cached */
	IBSA_CMD_TABLE_GET,
	/* to the group: DEVICE PORT EVENT [NOTICE] [DGID] [DLID] [COUNT] */
	IBSA_CMD_EVENT_NTF,
	/* do* -> CLASS_PORT_INFO: never cached, so it shows whether the SA answers now */
	IBSA_CMD_CLASS_PORT_INFO_GET,

	__IBSA_CMD_MAX,
	IBSA_CMD_MAX = (__IBSA_CMD_MAX - 1)
};

enum ibsa_contact {
	IBSA_CONTACT_UNCONFIRMED,
	IBSA_CONTACT_ANSWERING,
	IBSA_CONTACT_SILENT,
};

enum ibsa_notices {
	IBSA_NOTICES_OFF,		/* the cache does not subscribe, though ULPs may */
	IBSA_NOTICES_UNAVAILABLE,	/* another agent owns the Report method */
	IBSA_NOTICES_PENDING,
	IBSA_NOTICES_SUBSCRIBED,
	IBSA_NOTICES_FAILED,
};

/* Who answers the path queries of the kernel's own SA client, on all ports. */
enum ibsa_server {
	IBSA_SERVER_OFF,		/* nobody, by the module parameter */
	IBSA_SERVER_IBSA,
	IBSA_SERVER_OTHER,		/* another listener, such as ibacm */
	IBSA_SERVER_PAUSED,		/* nobody, after a query about an IP gateway */
};

/* Who last confirmed a cached path, AGE_MS ago. */
enum ibsa_confirmer {
	IBSA_CONFIRMER_SA,
	IBSA_CONFIRMER_PEER,
	IBSA_CONFIRMER_PEER_ALONE,	/* the peer, while the SA did not answer */
};

enum ibsa_event {
	IBSA_EVENT_PORT_ACTIVE,
	IBSA_EVENT_PORT_ERROR,
	IBSA_EVENT_LID_CHANGE,
	IBSA_EVENT_PKEY_CHANGE,
	IBSA_EVENT_SM_CHANGE,
	IBSA_EVENT_REREGISTER,
	IBSA_EVENT_NOTICE,
	IBSA_EVENT_INVALIDATE,
};

enum ibsa_counter {
	IBSA_COUNTER_QUERIES,		/* calls that waited for the port's worker */
	IBSA_COUNTER_SHARED,		/* of those, served by another's request */
	IBSA_COUNTER_REJECTED,		/* calls refused because the queue was full */
	IBSA_COUNTER_CANCELLED,
	IBSA_COUNTER_EXPIRED,		/* calls whose time ran out */
	IBSA_COUNTER_REQUESTS,		/* first attempts */
	IBSA_COUNTER_RETRIES,		/* further attempts */
	IBSA_COUNTER_REPLIES,
	IBSA_COUNTER_TIMEOUTS,		/* attempts without a reply */
	IBSA_COUNTER_BUSY,
	IBSA_COUNTER_REDIRECTS,
	IBSA_COUNTER_SEND_ERRORS,
	IBSA_COUNTER_MALFORMED,		/* replies and Reports */
	IBSA_COUNTER_FOREIGN,		/* replies and Reports that the SA did not send */
	IBSA_COUNTER_HITS,
	IBSA_COUNTER_STALE_HITS,
	IBSA_COUNTER_MISSES,
	IBSA_COUNTER_INVALIDATED,	/* entries */
	IBSA_COUNTER_EVICTED,		/* entries, by the size limit */
	IBSA_COUNTER_NOTICES,
	IBSA_COUNTER_NOTICES_DROPPED,	/* over the rate limit */
	IBSA_COUNTER_PORT_EVENTS,
	IBSA_COUNTER_LATENCY_US,	/* the sum behind IBSA_A_LATENCY */
	IBSA_COUNTER_LOCAL_SERVED,	/* queries of the kernel's client that got a path */
	IBSA_COUNTER_LOCAL_DECLINED,	/* those handed back to it */
	IBSA_COUNTER_LOCAL_MISSED,	/* those that found no room, on any port */
	IBSA_COUNTER_FROM_TABLE,	/* calls of a burst that one table served */
	IBSA_COUNTER_SAVED,		/* HITS + STALE_HITS + SHARED + FROM_TABLE +
					 * PEER_CONFIRMED
					 */
	IBSA_COUNTER_PEER_CONFIRMED,	/* calls whose path its peer confirmed */
	IBSA_COUNTER_PEER_SILENT,	/* probes that the peer did not reply to */
	IBSA_COUNTER_FOUND_WRONG,	/* cached paths that the SA contradicted */
};

#endif /* _UAPI_RDMA_IBSA_H */
