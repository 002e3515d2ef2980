/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _RDMA_IBSA_H
#define _RDMA_IBSA_H

#include <rdma/ibsa_twins.h>

/**
 * DOC: Conventions
 *
 * The caller keeps @device registered for the length of a call, as it does for
 * any verb. "Any context" excludes NMI. Callbacks run in process context, on
 * the port's worker. A callback may submit and cancel queries, but waiting for
 * the SA fails with -EDEADLK. A callback may release only the watches,
 * subscriptions and memberships of its own port.
 *
 * A call that asks the SA can fail with -EINVAL (an argument is out of range),
 * -ENODEV (the port has no SA, or the adapter is going away), -ENETDOWN (the
 * port is not active), -EAGAIN (the port has no SM LID), -ENOBUFS (the queue is
 * full), -ENOMEM, -ETIMEDOUT, -EINTR (cancelled, or a signal came), -EBADMSG or
 * -EMSGSIZE (the reply is malformed or too large), -EIO (the adapter could not
 * send), or the errno of the SA's status.
 */

/**
 * enum ibsa_dest_flags - Which fields of &struct ibsa_dest are valid
 * @IBSA_DEST_LID: Name the destination by @dlid, and not by @dgid.
 * @IBSA_DEST_SGID: Send from the alias @sgid, and not from the base GID.
 * @IBSA_DEST_PKEY: Use the partition of @pkey.
 * @IBSA_DEST_SERVICE_ID: Ask for the QoS of @service_id.
 * @IBSA_DEST_QOS_CLASS: Ask for the QoS of @qos_class.
 * @IBSA_DEST_GRH: Send a GRH even where none is needed.
 */
enum ibsa_dest_flags {
	IBSA_DEST_LID = 1 << 0,
	IBSA_DEST_SGID = 1 << 1,
	IBSA_DEST_PKEY = 1 << 2,
	IBSA_DEST_SERVICE_ID = 1 << 3,
	IBSA_DEST_QOS_CLASS = 1 << 4,
	IBSA_DEST_GRH = 1 << 5,
};

/**
 * struct ibsa_dest - A destination, and the path wanted. Integers are in host order.
 * @dgid: The destination port's base GID, or one of its alias GIDs.
 * @sgid: An alias of the sending port.
 * @service_id: The ServiceID.
 * @dlid: One of the destination port's LIDs.
 * @pkey: The partition.
 * @qos_class: The 12-bit QoS class.
 * @flags: &enum ibsa_dest_flags.
 */
struct ibsa_dest {
	union ib_gid dgid;
	union ib_gid sgid;
	u64 service_id;
	u16 dlid;
	u16 pkey;
	u16 qos_class;
	u16 flags;
};

/**
 * struct ibsa_ah - A resolved path, ready for sending
 * @attr: For rdma_create_ah(). It has a GRH unless both ends are known to be
 *	base GIDs. A caller must release the attributes with
 *	rdma_destroy_ah_attr(). A callback only borrows them, and can copy them
 *	with rdma_copy_ah_attr().
 * @mtu: The path's MTU.
 * @pkey_index: The index of the path's P_Key in the port's P_Key table.
 * @packet_life_time: A packet lives at most 4.096 us * 2^@packet_life_time.
 * @stale: Neither the SA nor the peer answers, and this is the last known path.
 */
struct ibsa_ah {
	struct rdma_ah_attr attr;
	enum ib_mtu mtu;
	u16 pkey_index;
	u8 packet_life_time;
	bool stale;
};

/**
 * ibsa_resolve_ah - Resolve a destination from the cache
 * @device: The adapter.
 * @port_num: The port to send from.
 * @dest: The destination.
 * @ah: The result. It is written only on success.
 *
 * A fresh hit takes no lock of ibsa's. A miss starts the query.
 *
 * Context: Any.
 * Return: 0; -EINPROGRESS on a miss; -ENXIO or -EADDRNOTAVAIL while a "no path"
 * answer is cached; -ENOENT or -ENOKEY if the port lacks the source GID or the
 * P_Key; -EOPNOTSUPP on an OPA port.
 */
int ibsa_resolve_ah(struct ib_device *device, u32 port_num, const struct ibsa_dest *dest,
		    struct ibsa_ah *ah);

/**
 * ibsa_resolve_ah_wait - Resolve a destination, and wait for the SA if need be
 * @device: The adapter.
 * @port_num: The port to send from.
 * @dest: The destination.
 * @timeout_ms: How long to wait.
 * @ah: The result. It is written only on success.
 *
 * Context: Process context. Sleeps.
 * Return: As ibsa_resolve_ah(), but never -EINPROGRESS.
 */
int ibsa_resolve_ah_wait(struct ib_device *device, u32 port_num, const struct ibsa_dest *dest,
			 unsigned long timeout_ms, struct ibsa_ah *ah);

/**
 * ibsa_resolve_ah_async - Resolve a destination, and call back
 * @client: The SA client. ib_sa_unregister_client() waits for @callback.
 * @device: The adapter.
 * @port_num: The port to send from.
 * @dest: The destination.
 * @timeout_ms: The time from this call to the answer.
 * @gfp_mask: For the allocations of this call.
 * @callback: As for ibsa_path_rec_get().
 * @context: For @callback.
 * @query: Set before @callback can run, for ibsa_cancel_query().
 *
 * Context: Any that @gfp_mask allows.
 * Return: An id for ibsa_cancel_query(), or a negative errno.
 */
int ibsa_resolve_ah_async(struct ib_sa_client *client, struct ib_device *device, u32 port_num,
			  const struct ibsa_dest *dest, unsigned long timeout_ms, gfp_t gfp_mask,
			  void (*callback)(int status, const struct ibsa_ah *ah, void *context),
			  void *context, struct ib_sa_query **query);

/**
 * ibsa_invalidate - Drop what is cached for a remote port, after a path has failed
 * @device: The adapter.
 * @port_num: The local port.
 * @dest: The remote port, or NULL for all ports. Only the address is used.
 *
 * Context: Process context. May sleep.
 * Return: The number of paths dropped, or a negative errno.
 */
int ibsa_invalidate(struct ib_device *device, u32 port_num, const struct ibsa_dest *dest);

/**
 * ibsa_prefetch - Cache a path to every port, with one request
 * @device: The adapter.
 * @port_num: The port to send from.
 * @scope: The source, partition and QoS of the paths, or NULL for the defaults.
 * @timeout_ms: How long to wait.
 *
 * Context: Process context. Sleeps.
 * Return: The number of paths cached; -ESTALE if the fabric kept changing
 * meanwhile; -ENOKEY if the port lacks the P_Key; -EOPNOTSUPP if QoS is on and
 * @scope names a partition, unless that is the default partition and the port
 * is a full member; or another negative errno.
 */
int ibsa_prefetch(struct ib_device *device, u32 port_num, const struct ibsa_dest *scope,
		  unsigned long timeout_ms);

/* A watch, a subscription or a membership. */
struct ibsa_handle;

/**
 * ibsa_release - End a watch, a subscription or a membership
 * @handle: The handle, which may have outlived its adapter. NULL and error
 *	pointers are ignored.
 *
 * The handle's callback does not run after this returns.
 *
 * Context: Process context. Waits for the port's callbacks, unless called from
 * one of them.
 */
void ibsa_release(struct ibsa_handle *handle);

/**
 * ibsa_watch_path - Keep a destination resolved, and report changes of its path
 * @device: The adapter.
 * @port_num: The port to send from.
 * @dest: The destination.
 * @callback: Gets the first result, and then every change. @ah is NULL unless
 *	@status is 0. -ENODEV is final.
 * @context: For @callback.
 *
 * Context: Process context. May sleep.
 * Return: A handle for ibsa_release(), or an error pointer.
 */
struct ibsa_handle *ibsa_watch_path(struct ib_device *device, u32 port_num,
				    const struct ibsa_dest *dest,
				    void (*callback)(int status, const struct ibsa_ah *ah,
						     void *context),
				    void *context);

/**
 * struct ibsa_notice - A generic Notice from the SA
 * @gid: The port or group that traps 64 to 67 are about, or zero.
 * @trap: The trap number.
 * @issuer_lid: The IssuerLID.
 * @details: DataDetails, in wire format.
 */
struct ibsa_notice {
	union ib_gid gid;
	u16 trap;
	u16 issuer_lid;
	u8 details[54];
};

/**
 * ibsa_subscribe - Subscribe to the generic notices with a trap number
 * @device: The adapter.
 * @port_num: The port.
 * @trap: The trap number, or 0xffff for all.
 * @callback: Gets each notice, with @status 0. Without a notice, @status is
 *	-EOVERFLOW if notices were dropped, -EOPNOTSUPP if the port turns out to
 *	be a virtual function, or -ENODEV, which is final.
 * @context: For @callback.
 *
 * The port subscribes in the background, and again whenever the SA loses the
 * subscription. Each event then costs the SM one Report for this port, and
 * OpenSM does not survive a thousand at once: do not subscribe on every host of
 * a fabric.
 *
 * Context: Process context. May sleep.
 * Return: A handle for ibsa_release(), or an error pointer: -EOPNOTSUPP if
 * ``notices=N`` is set, another MAD agent receives the Reports or the port is a
 * virtual function; -ENOSPC at a limit.
 */
struct ibsa_handle *ibsa_subscribe(struct ib_device *device, u32 port_num, u16 trap,
				   void (*callback)(int status, const struct ibsa_notice *notice,
						    void *context),
				   void *context);

/**
 * ibsa_join - Join a multicast group, and stay a member until released
 * @device: The adapter.
 * @port_num: The port.
 * @rec: The MGID, and the fields in @comp_mask. The port GID is the base GID
 *	and the join state is full membership, unless they are given.
 * @comp_mask: Which further fields of @rec are valid.
 * @callback: Gets @status 0 with the group and its @ah after each join, or the
 *	reason why the port is not a member: -ENETRESET after a port event or
 *	when the group has gone, -ERANGE if the group fails a selector, -ENOKEY
 *	for the wrong partition, -ENOSR if the SA has no MLID left, -EMEDIUMTYPE
 *	if the port's rate or MTU is too low for the group, -ECONNREFUSED for
 *	any other refusal, -ENOENT for an unknown source, or -EADDRINUSE if the
 *	port is in the group under another source. After any error but -ENODEV,
 *	the join is retried with backoff.
 * @context: For @callback.
 *
 * Context: Process context. May sleep.
 * Return: A handle for ibsa_release(), or an error pointer.
 */
struct ibsa_handle *ibsa_join(struct ib_device *device, u32 port_num,
			      const struct ib_sa_mcmember_rec *rec, ib_sa_comp_mask comp_mask,
			      void (*callback)(int status, const struct ib_sa_mcmember_rec *group,
					       const struct ibsa_ah *ah, void *context),
			      void *context);

/**
 * struct ibsa_path_search - Which paths to find
 * @sgids: The sources, or NULL for the base GID.
 * @dgids: The destinations.
 * @num_sgids: The number of sources.
 * @num_dgids: The number of destinations. There can be at most 4096 pairs of
 *	source and destination.
 * @scope: The partition and QoS of the paths and the GRH flag, or NULL.
 * @max_paths: The most paths for each pair, or 0 for all up to 127.
 * @failover: Ignore @max_paths, and find a primary and an alternate path
 *	between one or two sources and one or two destinations.
 */
struct ibsa_path_search {
	const union ib_gid *sgids;
	const union ib_gid *dgids;
	unsigned int num_sgids;
	unsigned int num_dgids;
	const struct ibsa_dest *scope;
	u8 max_paths;
	bool failover;
};

/**
 * struct ibsa_path - One result of ibsa_multipath()
 * @sgid_pos: The index of the source in &ibsa_path_search.sgids.
 * @dgid_pos: The index of the destination in &ibsa_path_search.dgids.
 * @status: 0, or a negative errno.
 * @rec: The path, if @status is 0.
 * @ah: The path's attributes, or NULL if there is no path or its source is not
 *	this port.
 */
struct ibsa_path {
	unsigned int sgid_pos;
	unsigned int dgid_pos;
	int status;
	struct sa_path_rec rec;
	const struct ibsa_ah *ah;
};

/**
 * ibsa_multipath - Find the paths between several sources and destinations
 * @device: The adapter.
 * @port_num: The port.
 * @want: Which paths.
 * @timeout_ms: How long to wait for the whole search.
 * @each: Called before this function returns, once the search is complete: once
 *	for each path, and once for each pair that has no path.
 * @context: For @each.
 *
 * Context: Process context. Sleeps.
 * Return: 0 or a negative errno.
 */
int ibsa_multipath(struct ib_device *device, u32 port_num,
		   const struct ibsa_path_search *want,
		   unsigned long timeout_ms,
		   void (*each)(const struct ibsa_path *path, void *context), void *context);

/**
 * ibsa_alias_add - Add an alias GUID to the port, and keep it registered
 * @device: The adapter.
 * @port_num: The port.
 * @guid: The alias, or 0 to have the SM assign one.
 * @timeout_ms: How long to wait for the SA, and then for the port.
 * @gid: Gets the alias GID, which is in ib_core's GID cache on return.
 *
 * Context: Process context. Sleeps.
 * Return: The alias's index in the GID table; -EEXIST if the GUID is in use;
 * -ENOSPC if the table is full; -EOPNOTSUPP on a virtual function; or another
 * negative errno.
 */
int ibsa_alias_add(struct ib_device *device, u32 port_num, __be64 guid, unsigned long timeout_ms,
		   union ib_gid *gid);

/**
 * ibsa_alias_del - Remove an alias GUID from the port
 * @device: The adapter.
 * @port_num: The port.
 * @guid: The alias.
 * @timeout_ms: How long to wait for the SA, and then for the port.
 *
 * Context: Process context. Sleeps.
 * Return: 0; -ENOENT if ibsa did not register the alias; or another negative
 * errno.
 */
int ibsa_alias_del(struct ib_device *device, u32 port_num, __be64 guid, unsigned long timeout_ms);

/**
 * ibsa_alias_list - List the aliases that ibsa keeps registered
 * @device: The adapter.
 * @port_num: The port.
 * @gids: Gets up to @max alias GIDs.
 * @max: The length of @gids.
 *
 * Context: Process context. May sleep.
 * Return: The number of aliases, which can exceed @max, or a negative errno.
 */
int ibsa_alias_list(struct ib_device *device, u32 port_num, union ib_gid *gids, unsigned int max);

/**
 * struct ibsa_identity - A port and its node
 * @gid: The port's base GID, whose interface ID is its GUID.
 * @base_lid: The port's base LID.
 * @lmc: The port has 2^@lmc LIDs.
 * @node_type: &enum rdma_node_type.
 * @description: The NodeDescription, NUL-terminated. It need not be valid text.
 */
struct ibsa_identity {
	union ib_gid gid;
	u16 base_lid;
	u8 lmc;
	u8 node_type;
	char description[IB_DEVICE_NODE_DESC_MAX + 1];
};

/**
 * ibsa_lookup - Look up the port that has a LID, GID or alias GID
 * @device: The adapter.
 * @port_num: The local port.
 * @dest: The remote port. Only the address is used.
 * @timeout_ms: How long to wait for the SA. With 0, a miss only starts the query.
 * @identity: The result. It is written only on success.
 *
 * Context: Any if @timeout_ms is 0. Otherwise process context, and sleeps.
 * Return: 0; -EINPROGRESS; -ENXIO or -EADDRNOTAVAIL if no port has the address
 * or the GID is of another subnet; or another negative errno.
 */
int ibsa_lookup(struct ib_device *device, u32 port_num, const struct ibsa_dest *dest,
		unsigned long timeout_ms, struct ibsa_identity *identity);

/**
 * ibsa_lookup_prefetch - Cache the identity of every port, with two requests
 * @device: The adapter.
 * @port_num: The local port.
 * @timeout_ms: How long to wait for each reply.
 *
 * Context: Process context. Sleeps.
 * Return: As ibsa_prefetch(), counting ports.
 */
int ibsa_lookup_prefetch(struct ib_device *device, u32 port_num, unsigned long timeout_ms);

#endif /* _RDMA_IBSA_H */
