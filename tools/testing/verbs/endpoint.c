// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "endpoint.h"

#define DEPTH 16

static struct ibv_context *near_adapter, *far_adapter;

void open_adapters(void)
{
	struct ibv_device **device = ibv_get_device_list(NULL);

	for (; device && *device; device++) {
		if (!strcmp(ibv_get_device_name(*device), "sim1"))
			near_adapter = ibv_open_device(*device);
		else if (!strcmp(ibv_get_device_name(*device), "sim2"))
			far_adapter = ibv_open_device(*device);
	}
	REQUIRE(near_adapter && far_adapter);
}

struct ibv_qp *create_qp(struct endpoint *end, enum ibv_qp_type type)
{
	struct ibv_qp_init_attr init = {
		.send_cq = end->cq,
		.recv_cq = end->cq,
		.srq = end->srq,
		.cap = { DEPTH, DEPTH, MAX_SGE, MAX_SGE, 64 },
		.qp_type = type,
	};
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.qkey = QKEY,
		.qp_access_flags = ALL_ACCESS,
	};
	int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT;
	struct ibv_qp *qp = ibv_create_qp(end->pd, &init);

	mask |= type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;
	REQUIRE(qp && !ibv_modify_qp(qp, &attr, mask));
	end->max_inline = init.cap.max_inline_data;
	return qp;
}

static struct endpoint create_endpoint(struct ibv_context *adapter, enum service service)
{
	struct ibv_srq_init_attr shared = { .attr = { .max_wr = DEPTH, .max_sge = MAX_SGE } };
	struct endpoint end = {};

	REQUIRE(end.pd = ibv_alloc_pd(adapter));
	REQUIRE(end.channel = ibv_create_comp_channel(adapter));
	REQUIRE(end.cq = ibv_create_cq(adapter, 2 * DEPTH, NULL, end.channel, 0));
	if (service == RC_WITH_SRQ)
		REQUIRE(end.srq = ibv_create_srq(end.pd, &shared));
	end.qp = create_qp(&end, service == UD ? IBV_QPT_UD : IBV_QPT_RC);
	end.memory = mmap(NULL, MEMORY_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			  -1, 0);
	REQUIRE(end.memory != MAP_FAILED);
	REQUIRE(end.mr = ibv_reg_mr(end.pd, end.memory, MEMORY_SIZE, ALL_ACCESS));
	/* No two places and no two endpoints look alike, so a misplaced copy shows. */
	for (size_t i = 0; i < MEMORY_SIZE / sizeof(int); i++)
		((int *)end.memory)[i] = rand();
	return end;
}

static void aim(struct endpoint *end, const struct endpoint *peer)
{
	int to_rtr = IBV_QP_STATE, to_rts = IBV_QP_STATE | IBV_QP_SQ_PSN;
	struct ibv_qp_attr attr = {
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = peer->qp->qp_num,
		.ah_attr.port_num = 1,
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.min_rnr_timer = 26,
		.timeout = 20,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};
	struct ibv_port_attr port;

	REQUIRE(!ibv_query_port(peer->pd->context, 1, &port));
	attr.ah_attr.dlid = port.lid;
	end->peer_qpn = peer->qp->qp_num;
	if (end->qp->qp_type == IBV_QPT_UD) {
		REQUIRE(end->ah = ibv_create_ah(end->pd, &attr.ah_attr));
	} else {
		to_rtr |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			  IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
		to_rts |= IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			  IBV_QP_MAX_QP_RD_ATOMIC;
	}
	attr.qp_state = IBV_QPS_RTR;
	REQUIRE(!ibv_modify_qp(end->qp, &attr, to_rtr));
	attr.qp_state = IBV_QPS_RTS;
	REQUIRE(!ibv_modify_qp(end->qp, &attr, to_rts));
}

struct pair connect_pair(enum service service)
{
	struct pair pair = {
		.near = create_endpoint(near_adapter, service),
		.far = create_endpoint(far_adapter, service),
	};

	aim(&pair.near, &pair.far);
	aim(&pair.far, &pair.near);
	return pair;
}

struct ibv_sge segment(const struct endpoint *end, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)end->memory + offset, length, end->mr->lkey };
}

int post_receive(struct endpoint *end, struct ibv_sge *list, int count)
{
	struct ibv_recv_wr request = { .sg_list = list, .num_sge = count }, *bad;

	if (end->srq)
		return ibv_post_srq_recv(end->srq, &request, &bad);
	return ibv_post_recv(end->qp, &request, &bad);
}

int post_send(struct endpoint *end, struct ibv_send_wr request)
{
	struct ibv_send_wr *bad;

	request.send_flags |= IBV_SEND_SIGNALED;
	if (end->ah) {
		request.wr.ud.ah = end->ah;
		request.wr.ud.remote_qpn = end->peer_qpn;
		request.wr.ud.remote_qkey = QKEY;
	}
	return ibv_post_send(end->qp, &request, &bad);
}

struct ibv_wc completion(struct endpoint *end)
{
	struct ibv_cq *cq;
	struct ibv_wc wc;
	void *context;

	for (;;) {
		REQUIRE(!ibv_req_notify_cq(end->cq, 0));
		if (ibv_poll_cq(end->cq, 1, &wc) == 1)
			return wc;
		REQUIRE(!ibv_get_cq_event(end->channel, &cq, &context));
		ibv_ack_cq_events(cq, 1);
	}
}
