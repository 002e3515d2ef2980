/* SPDX-License-Identifier: GPL-2.0 */
/* A queue pair with its own completion queue and memory, connected by hand. */
#ifndef ENDPOINT_H
#define ENDPOINT_H

#include <err.h>
#include <infiniband/verbs.h>
#include <stdbool.h>

/* Several pages, and several of the adapter's fragments. */
#define MEMORY_SIZE 65536
#define MAX_SGE 4
#define QKEY 0x1234
#define ALL_ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)

#define REQUIRE(condition)							\
	do {									\
		if (!(condition))						\
			errx(1, "%s:%d: %s", __FILE__, __LINE__, #condition);	\
	} while (0)

struct endpoint {
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	/* A datagram queue pair's way to its peer. */
	struct ibv_ah *ah;
	uint32_t peer_qpn;
	uint32_t max_inline;
	struct ibv_mr *mr;
	uint8_t *memory;
};

struct pair {
	struct endpoint near, far;
};

enum service { RC, RC_WITH_SRQ, UD };

/* Opens sim1 for the near ends, and sim2 for the far ones. */
void open_adapters(void);
struct pair connect_pair(enum service service);
struct ibv_qp *create_qp(struct endpoint *end, enum ibv_qp_type type);

struct ibv_sge segment(const struct endpoint *end, size_t offset, uint32_t length);
int post_receive(struct endpoint *end, struct ibv_sge *list, int count);
/* Adds the signal, and a datagram's destination. */
int post_send(struct endpoint *end, struct ibv_send_wr request);
/* Sleeps on the completion channel until there is a completion. */
struct ibv_wc completion(struct endpoint *end);

#endif
