/* SPDX-License-Identifier: GPL-2.0 */
/* The ib_sa-compatible calls. <rdma/ibsa.h> includes this header, and states the conventions. */
#ifndef _RDMA_IBSA_TWINS_H
#define _RDMA_IBSA_TWINS_H

#include <rdma/ib_sa.h>
#include <rdma/ibsa_backport.h>

/**
 * ibsa_init_ah_attr_from_path - Turn a path record into address handle attributes
 * @device: The adapter.
 * @port_num: The port to send from.
 * @rec: An IB, OPA or RoCE path. ib_core resolves the route of a RoCE path.
 * @ah_attr: The result. After success, release it with rdma_destroy_ah_attr().
 * @sgid_attr: The port's entry for the source GID, or NULL to look it up.
 *
 * Compatible with ib_init_ah_attr_from_path(), except that this function adds a
 * GRH if the port requires one, and always masks the path bits by the LMC.
 *
 * Context: Any. Sleeps only for a RoCE record whose route is unresolved.
 * Return: 0; -ENOENT if the port lacks the source GID; -EINVAL for an unknown
 * port or record type, or an @sgid_attr of another port.
 */
int ibsa_init_ah_attr_from_path(struct ib_device *device, u32 port_num, struct sa_path_rec *rec,
				struct rdma_ah_attr *ah_attr,
				const struct ib_gid_attr *sgid_attr);

/**
 * ibsa_init_ah_from_mcmember - Turn a multicast record into address handle attributes
 * @device: The adapter.
 * @port_num: The port to send from.
 * @rec: The membership.
 * @ndev: On RoCE, the network device of the source GID, or NULL.
 * @gid_type: The type of the source GID.
 * @ah_attr: The result. After success, release it with rdma_destroy_ah_attr().
 *
 * Compatible with ib_init_ah_from_mcmember().
 *
 * Context: Any.
 * Return: 0; -ENOENT if the port lacks the source GID; -EINVAL.
 */
int ibsa_init_ah_from_mcmember(struct ib_device *device, u32 port_num,
			       struct ib_sa_mcmember_rec *rec, struct net_device *ndev,
			       enum ib_gid_type gid_type, struct rdma_ah_attr *ah_attr);

/**
 * ibsa_path_rec_get - Ask for a path
 * @client: The SA client. ib_sa_unregister_client() waits for @callback.
 * @device: The adapter.
 * @port_num: The port.
 * @rec: The values to match.
 * @comp_mask: Which fields of @rec are valid.
 * @timeout_ms: As in ib_sa: the timeout starts when the request is sent, and
 *	covers 11 attempts of @timeout_ms / 10 each.
 * @gfp_mask: For the allocations of this call.
 * @callback: Runs exactly once if the call succeeds, and never inside the call.
 *	The callback may modify @resp, which is NULL unless @status is 0.
 * @context: For @callback.
 * @query: Set before @callback can run, for ibsa_cancel_query().
 *
 * Compatible with ib_sa_path_rec_get(). The SA or the peer has confirmed the
 * path since the last port event, and within the parameter ``twin_max_age_ms``.
 * With the component masks of IPoIB and of rdma_cm's datagram service, only a
 * confirmation that arrives after this call is accepted.
 *
 * Context: Any that @gfp_mask allows.
 * Return: An id for ibsa_cancel_query(), or a negative errno.
 */
int ibsa_path_rec_get(struct ib_sa_client *client, struct ib_device *device, u32 port_num,
		      struct sa_path_rec *rec, ib_sa_comp_mask comp_mask,
		      unsigned long timeout_ms, gfp_t gfp_mask,
		      void (*callback)(int status, struct sa_path_rec *resp,
				       ibsa_path_count_t num_prs, void *context),
		      void *context, struct ib_sa_query **query);

/**
 * ibsa_service_rec_get - Ask for service records
 * @client: The SA client. ib_sa_unregister_client() waits for @callback.
 * @device: The adapter.
 * @port_num: The port.
 * @rec: The values to match.
 * @comp_mask: Which fields of @rec are valid.
 * @timeout_ms: As for ibsa_path_rec_get().
 * @gfp_mask: For the allocations of this call.
 * @callback: As for ibsa_path_rec_get(). No record at all gives -ENODATA.
 * @context: For @callback.
 * @sa_query: Set before @callback can run, for ibsa_cancel_query().
 *
 * Compatible with ib_sa_service_rec_get(). Equal concurrent queries share one
 * request. Answers are not cached.
 *
 * Context: Any that @gfp_mask allows.
 * Return: An id for ibsa_cancel_query(), or a negative errno.
 */
int ibsa_service_rec_get(struct ib_sa_client *client, struct ib_device *device, u32 port_num,
			 struct sa_service_rec *rec, ib_sa_comp_mask comp_mask,
			 unsigned long timeout_ms, gfp_t gfp_mask,
			 void (*callback)(int status, struct sa_service_rec *resp,
					  unsigned int num_services, void *context),
			 void *context, struct ib_sa_query **sa_query);

/**
 * ibsa_guid_info_rec_query - Get, set or delete a block of GUIDs
 * @client: The SA client. ib_sa_unregister_client() waits for @callback.
 * @device: The adapter.
 * @port_num: The port.
 * @rec: The record.
 * @comp_mask: Which fields of @rec are valid.
 * @method: IB_MGMT_METHOD_GET, IB_MGMT_METHOD_SET or IB_SA_METHOD_DELETE.
 * @timeout_ms: As for ibsa_path_rec_get().
 * @gfp_mask: For the allocations of this call.
 * @callback: As for ibsa_path_rec_get().
 * @context: For @callback.
 * @sa_query: Set before @callback can run, for ibsa_cancel_query().
 *
 * Compatible with ib_sa_guid_info_rec_query().
 *
 * Context: Any that @gfp_mask allows.
 * Return: An id for ibsa_cancel_query(), or a negative errno.
 */
int ibsa_guid_info_rec_query(struct ib_sa_client *client, struct ib_device *device, u32 port_num,
			     struct ib_sa_guidinfo_rec *rec, ib_sa_comp_mask comp_mask, u8 method,
			     unsigned long timeout_ms, gfp_t gfp_mask,
			     void (*callback)(int status, struct ib_sa_guidinfo_rec *resp,
					      void *context),
			     void *context, struct ib_sa_query **sa_query);

/**
 * ibsa_cancel_query - End a query early, with -EINTR
 * @id: The ID that the query function returned.
 * @query: The pointer that the query function stored. It is only compared, so
 *	the query may have completed.
 *
 * Compatible with ib_sa_cancel_query(). The callback never runs inside this
 * call.
 *
 * Context: Any.
 */
void ibsa_cancel_query(int id, struct ib_sa_query *query);

#endif /* _RDMA_IBSA_TWINS_H */
