// SPDX-License-Identifier: GPL-2.0
/*
 * usage: verbs_test rules|traffic
 *
 * "rules" prints "ok RULE" or "FAIL RULE" for what the virtual adapter owes a process. Each rule
 * runs in a child, which frees nothing itself. "traffic" prints "running", and moves data from sim1
 * to sim2 until a verb fails.
 */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "endpoint.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof(*(array)))
#define GRH_SIZE sizeof(struct ibv_grh)
#define IMMEDIATE 0x01020304
/* The kernel's own key of all memory, and where x86-64 maps all memory. */
#define KERNEL_KEY 0
#define KERNEL_ADDRESS 0xffff888000100000
#define RULE_TIMEOUT_S 120

static struct ibv_send_wr request(enum ibv_wr_opcode opcode, struct ibv_sge *list, int count)
{
	return (struct ibv_send_wr){
		.opcode = opcode, .sg_list = list, .num_sge = count, .imm_data = IMMEDIATE
	};
}

static struct ibv_send_wr rdma(enum ibv_wr_opcode opcode, struct ibv_sge *own, struct ibv_sge peer)
{
	struct ibv_send_wr wr = request(opcode, own, 1);

	wr.wr.rdma.remote_addr = peer.addr;
	wr.wr.rdma.rkey = peer.lkey;
	return wr;
}

static enum ibv_wc_status status_of(struct endpoint *end, struct ibv_send_wr wr)
{
	REQUIRE(!post_send(end, wr));
	return completion(end).status;
}

static void *map_page(int protection)
{
	void *page = mmap(NULL, getpagesize(), protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	REQUIRE(page != MAP_FAILED);
	return page;
}

static void gathers_and_scatters(enum service service, uint32_t third)
{
	struct pair p = connect_pair(service);
	size_t header = service == UD ? GRH_SIZE : 0;
	struct ibv_sge from[] = {
		segment(&p.near, 4001, third),
		segment(&p.near, 4001 + third, third),
		segment(&p.near, 4001 + 2 * third, third),
	};
	struct ibv_sge to[] = {
		segment(&p.far, 3999, 7),
		segment(&p.far, 4006, third),
		segment(&p.far, 4006 + third, 3 * third),
	};
	struct ibv_wc wc;

	REQUIRE(!post_receive(&p.far, to, 3));
	REQUIRE(status_of(&p.near, request(IBV_WR_SEND_WITH_IMM, from, 3)) == IBV_WC_SUCCESS);
	wc = completion(&p.far);
	REQUIRE(wc.status == IBV_WC_SUCCESS && wc.byte_len == header + 3 * third);
	REQUIRE(wc.qp_num == p.far.qp->qp_num && wc.src_qp == p.near.qp->qp_num);
	REQUIRE(wc.wc_flags == IBV_WC_WITH_IMM && wc.imm_data == IMMEDIATE);
	REQUIRE(!memcmp(p.near.memory + 4001, p.far.memory + 3999 + header, 3 * third));
}

static void sends_arrive(void)
{
	gathers_and_scatters(RC, 13001);
	gathers_and_scatters(RC_WITH_SRQ, 13001);
	gathers_and_scatters(UD, 301);
}

static void writes_and_reads(void)
{
	struct pair p = connect_pair(RC);
	struct ibv_sge own = segment(&p.near, 5, 20000), peer = segment(&p.far, 4090, 0);
	struct ibv_wc wc;

	REQUIRE(!post_receive(&p.far, NULL, 0));
	REQUIRE(status_of(&p.near, rdma(IBV_WR_RDMA_WRITE_WITH_IMM, &own, peer)) == IBV_WC_SUCCESS);
	wc = completion(&p.far);
	REQUIRE(wc.status == IBV_WC_SUCCESS && wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM);
	REQUIRE(wc.byte_len == 20000 && wc.imm_data == IMMEDIATE);
	REQUIRE(!memcmp(p.near.memory + 5, p.far.memory + 4090, 20000));

	peer = segment(&p.far, 30000, 0);
	REQUIRE(status_of(&p.near, rdma(IBV_WR_RDMA_READ, &own, peer)) == IBV_WC_SUCCESS);
	REQUIRE(!memcmp(p.near.memory + 5, p.far.memory + 30000, 20000));
}

/* The receive comes last, so the send must be repeated after its memory has changed. */
static void inline_is_copied(void)
{
	struct pair p = connect_pair(RC);
	char text[] = "inline";
	struct ibv_sge from = { (uintptr_t)text, sizeof(text), 0 }, to = segment(&p.far, 0, 64);
	struct ibv_send_wr wr = request(IBV_WR_SEND, &from, 1);

	wr.send_flags = IBV_SEND_INLINE;
	REQUIRE(!post_send(&p.near, wr));
	explicit_bzero(text, sizeof(text));
	usleep(300000);
	REQUIRE(!post_receive(&p.far, &to, 1));
	REQUIRE(completion(&p.far).byte_len == sizeof(text));
	REQUIRE(!strcmp((char *)p.far.memory, "inline"));
}

enum flaw { KERNEL_MEMORY, BEFORE, BEYOND, WRAPPING, OTHER_DOMAIN, DEREGISTERED, NO_RIGHT, FLAWS };

static struct ibv_sge flawed_segment(struct endpoint *end, enum flaw flaw)
{
	struct ibv_sge sge = segment(end, 0, 200);
	struct ibv_pd *pd = flaw == OTHER_DOMAIN ? ibv_alloc_pd(end->pd->context) : end->pd;
	struct ibv_mr *mr = ibv_reg_mr(pd, end->memory, 4096, flaw == NO_RIGHT ? 0 : ALL_ACCESS);

	REQUIRE(mr);
	sge.lkey = mr->lkey;
	switch (flaw) {
	case KERNEL_MEMORY:
		return (struct ibv_sge){ KERNEL_ADDRESS, sge.length, KERNEL_KEY };
	case BEFORE:
		sge.addr -= 1;
		break;
	case BEYOND:
		sge.addr += 4096 - 50;
		break;
	case WRAPPING:
		sge.addr = UINT64_MAX - 10;
		break;
	case DEREGISTERED:
		/* The next region takes the slot. */
		REQUIRE(!ibv_dereg_mr(mr) && ibv_reg_mr(pd, end->memory, 4096, ALL_ACCESS));
		break;
	default:
		break;
	}
	return sge;
}

static void bad_sends_fail(void)
{
	/* Reading needs no right. */
	for (enum flaw flaw = 0; flaw < NO_RIGHT; flaw++) {
		struct pair pairs[] = { connect_pair(RC), connect_pair(UD) };

		for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
			struct endpoint *end = &pairs[i].near;
			struct ibv_sge bad = flawed_segment(end, flaw), good = segment(end, 0, 8);

			REQUIRE(status_of(end, request(IBV_WR_SEND, &bad, 1)) == IBV_WC_LOC_PROT_ERR);
			REQUIRE(status_of(end, request(IBV_WR_SEND, &good, 1)) == IBV_WC_WR_FLUSH_ERR);
		}
	}
}

static void bad_receives_fail(void)
{
	for (enum service service = RC; service <= UD; service++) {
		for (enum flaw flaw = 0; flaw < FLAWS; flaw++) {
			struct pair p = connect_pair(service);
			struct ibv_sge from = segment(&p.near, 0, 100);
			struct ibv_sge to = flawed_segment(&p.far, flaw);

			REQUIRE(!post_receive(&p.far, &to, 1));
			REQUIRE(!post_send(&p.near, request(IBV_WR_SEND, &from, 1)));
			REQUIRE(completion(&p.far).status == IBV_WC_LOC_PROT_ERR);
		}
	}
}

static void bad_rdma_fails(void)
{
	const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ };

	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++) {
		for (enum flaw flaw = 0; flaw < FLAWS; flaw++) {
			struct pair p = connect_pair(RC);
			struct ibv_sge own = segment(&p.near, 0, 100);
			struct ibv_send_wr wr = rdma(opcodes[i], &own, flawed_segment(&p.far, flaw));

			REQUIRE(status_of(&p.near, wr) == IBV_WC_REM_ACCESS_ERR);
		}
	}
}

static bool registration_fails(struct ibv_pd *pd, void *start, size_t length, int error)
{
	return !ibv_reg_mr(pd, start, length, ALL_ACCESS) && errno == error;
}

static void bad_registrations_fail(void)
{
	struct endpoint end = connect_pair(RC).near;
	void *read_only = map_page(PROT_READ);

	REQUIRE(registration_fails(end.pd, end.memory, 0, EINVAL));
	REQUIRE(registration_fails(end.pd, end.memory, SIZE_MAX, EINVAL));
	REQUIRE(registration_fails(end.pd, (void *)(UINTPTR_MAX - 10), 100, EINVAL));
	REQUIRE(registration_fails(end.pd, (void *)KERNEL_ADDRESS, 100, EFAULT));
	REQUIRE(registration_fails(end.pd, read_only, 100, EFAULT));
	REQUIRE(ibv_reg_mr(end.pd, read_only, 100, IBV_ACCESS_REMOTE_READ));
	/* This one fails when some of its pages are pinned already. */
	REQUIRE(!munmap(end.memory + MEMORY_SIZE / 2, MEMORY_SIZE / 2));
	REQUIRE(registration_fails(end.pd, end.memory, MEMORY_SIZE, EFAULT));
}

static void bad_requests_are_refused(void)
{
	struct endpoint end = connect_pair(RC).near, datagrams = connect_pair(UD).near;
	struct ibv_sge list[100] = { segment(&end, 0, UINT32_MAX), segment(&end, 0, 1) };
	struct ibv_send_wr wr = request(IBV_WR_SEND, list, 1);

	REQUIRE(post_send(&end, request(IBV_WR_SEND, list, 2)) == EINVAL);
	REQUIRE(post_send(&datagrams, wr) == EINVAL);
	list[0].length = 8;
	REQUIRE(post_send(&end, request(IBV_WR_ATOMIC_FETCH_AND_ADD, list, 1)) == EINVAL);
	REQUIRE(post_send(&end, request(IBV_WR_SEND, list, MAX_SGE + 1)) == EINVAL);
	REQUIRE(post_send(&end, request(IBV_WR_SEND, list, ARRAY_SIZE(list))) == EINVAL);
	REQUIRE(post_receive(&end, list, MAX_SGE + 1) == EINVAL);

	wr.send_flags = IBV_SEND_INLINE;
	list[0].length = end.max_inline + 1;
	REQUIRE(post_send(&end, wr) == EINVAL);
	list[0] = (struct ibv_sge){ KERNEL_ADDRESS, 8, KERNEL_KEY };
	REQUIRE(post_send(&end, wr) == EFAULT);
	list[0] = segment(&end, 0, 8);
	wr.opcode = IBV_WR_RDMA_READ;
	REQUIRE(post_send(&end, wr) == EINVAL);
}

static void regions_outlive_mappings(void)
{
	struct pair p = connect_pair(RC);
	struct ibv_sge from = segment(&p.near, 0, 9000), back = segment(&p.near, 9000, 9000);
	struct ibv_sge peer = segment(&p.far, 0, 0);

	REQUIRE(!munmap(p.far.memory, MEMORY_SIZE));
	REQUIRE(status_of(&p.near, rdma(IBV_WR_RDMA_WRITE, &from, peer)) == IBV_WC_SUCCESS);
	REQUIRE(status_of(&p.near, rdma(IBV_WR_RDMA_READ, &back, peer)) == IBV_WC_SUCCESS);
	REQUIRE(!memcmp(p.near.memory, p.near.memory + 9000, 9000));
}

static atomic_uint polled_qpn;

static void *poll_for_ever(void *cq)
{
	for (struct ibv_wc wc;;) {
		if (ibv_poll_cq(cq, 1, &wc) == 1)
			polled_qpn = wc.qp_num;
	}
	return NULL;
}

/* KASAN sees it if a completion points to a queue pair that has been freed. */
static void polling_races_with_destruction(void)
{
	struct endpoint end = connect_pair(UD).near;
	struct ibv_qp_attr error = { .qp_state = IBV_QPS_ERR };
	pthread_t poller;

	REQUIRE(!pthread_create(&poller, NULL, poll_for_ever, end.cq));
	for (int round = 0; round < 20; round++) {
		end.qp = create_qp(&end, IBV_QPT_UD);
		for (int i = 0; i < 16; i++)
			REQUIRE(!post_receive(&end, NULL, 0));
		REQUIRE(!ibv_modify_qp(end.qp, &error, IBV_QP_STATE));
		while (polled_qpn != end.qp->qp_num)
			sched_yield();
		REQUIRE(!ibv_destroy_qp(end.qp));
	}
}

/* A completion would use up the request for an event, even if it was taken back at once. */
static void reset_completes_nothing(void)
{
	struct endpoint end = connect_pair(RC).near;
	struct ibv_qp_attr reset = { .qp_state = IBV_QPS_RESET };
	struct pollfd event = { .fd = end.channel->fd, .events = POLLIN };

	REQUIRE(!post_receive(&end, NULL, 0));
	REQUIRE(!ibv_req_notify_cq(end.cq, 0));
	REQUIRE(!ibv_modify_qp(end.qp, &reset, IBV_QP_STATE));
	REQUIRE(poll(&event, 1, 500) == 0);
}

static const struct {
	void (*test)(void);
	const char *text;
} rules[] = {
	{ sends_arrive, "a send arrives whole, with its immediate data, on RC, an SRQ and UD" },
	{ writes_and_reads, "RDMA writes and reads cross pages, and immediate data is reported" },
	{ inline_is_copied, "inline data is copied when it is posted" },
	{ bad_sends_fail, "a send with a wrong key or address fails, and the next is flushed" },
	{ bad_receives_fail, "a receive with a wrong key, address or right fails" },
	{ bad_rdma_fails, "RDMA with a wrong key, address or right fails" },
	{ bad_registrations_fail, "memory that the process may not use cannot be registered" },
	{ bad_requests_are_refused, "a request beyond the queue pair's limits is refused" },
	{ regions_outlive_mappings, "a region keeps its pages when the process unmaps them" },
	{ polling_races_with_destruction, "a queue pair can be destroyed while a thread polls" },
	{ reset_completes_nothing, "a reset drops posted receives without a completion" },
};

static void check_rules(void)
{
	/* Loading the providers is slow, so the children inherit them. */
	ibv_free_device_list(ibv_get_device_list(NULL));
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
		int status;

		if (!fork()) {
			alarm(RULE_TIMEOUT_S);
			open_adapters();
			rules[i].test();
			_exit(0);
		}
		REQUIRE(wait(&status) > 0);
		printf("%s %s\n", status ? "FAIL" : "ok", rules[i].text);
	}
}

static void run_traffic(void)
{
	struct pair p, idle;
	struct ibv_sge own, unused;

	open_adapters();
	p = connect_pair(RC_WITH_SRQ);
	idle = connect_pair(UD);
	own = segment(&p.near, 0, MEMORY_SIZE);
	unused = segment(&idle.near, 0, 100);
	REQUIRE(!post_receive(&p.near, &own, 1) && !post_receive(&idle.near, &unused, 1));
	for (bool is_first = true;; is_first = false) {
		REQUIRE(!status_of(&p.near, rdma(IBV_WR_RDMA_READ, &own, segment(&p.far, 0, 0))));
		if (is_first)
			puts("running");
	}
}

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	if (argc == 2 && !strcmp(argv[1], "rules"))
		check_rules();
	else if (argc == 2 && !strcmp(argv[1], "traffic"))
		run_traffic();
	else
		errx(2, "usage: verbs_test rules|traffic");
	return 0;
}
