// SPDX-License-Identifier: GPL-2.0
/*
 * What simhca's RC must refuse, which no working ULP shows. A requester on sim1
 * and a responder on sim2 are connected by hand. Both ports need an LMC, and
 * OTHER_PKEY beside the default one.
 */

#include <kunit/test.h>
#include <linux/iopoll.h>
#include <linux/module.h>
#include <rdma/ib_cache.h>

#define OTHER_PKEY 0x8001
/* Three fragments, in a region that starts within a page. */
#define SIZE 40000
#define OFFSET 100
#define ROOM (OFFSET + SIZE + 1)
#define REMOTE_ACCESS (IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE)
#define ALL_ACCESS (IB_ACCESS_LOCAL_WRITE | REMOTE_ACCESS)

struct end {
	struct ib_device *device;
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_qp *qp;
	u8 *data;
	/* Right for the fabric, until a case spoils them. */
	struct ib_qp_attr attr;
};

static struct ib_device *devices[3];
static struct end requester, responder;

KUNIT_DEFINE_ACTION_WRAPPER(free_pd, ib_dealloc_pd, struct ib_pd *);
KUNIT_DEFINE_ACTION_WRAPPER(free_cq, ib_destroy_cq, struct ib_cq *);
KUNIT_DEFINE_ACTION_WRAPPER(free_qp, ib_destroy_qp, struct ib_qp *);
KUNIT_DEFINE_ACTION_WRAPPER(free_mr, ib_dereg_mr, struct ib_mr *);

/* Returns a new object, which goes when the case ends. */
static void *keep(struct kunit *test, kunit_action_t *release, void *object)
{
	KUNIT_ASSERT_NOT_ERR_OR_NULL(test, object);
	KUNIT_ASSERT_EQ(test, kunit_add_action_or_reset(test, release, object), 0);
	return object;
}

static u16 lid_of(struct kunit *test, struct ib_device *device)
{
	struct ib_port_attr port;

	KUNIT_ASSERT_EQ(test, ib_query_port(device, 1, &port), 0);
	return port.lid;
}

static void add_grh(struct kunit *test, struct end *end, struct ib_device *to)
{
	union ib_gid dgid;

	KUNIT_ASSERT_EQ(test, rdma_query_gid(to, 1, 0, &dgid), 0);
	rdma_ah_set_grh(&end->attr.ah_attr, &dgid, 0, 0, 1, 0);
}

static void make_end(struct kunit *test, struct end *end, struct ib_device *device)
{
	struct ib_cq_init_attr cq = { .cqe = 16 };
	struct ib_qp_init_attr qp = {
		.qp_type = IB_QPT_RC,
		.sq_sig_type = IB_SIGNAL_ALL_WR,
		.cap = { .max_send_wr = 4, .max_recv_wr = 4, .max_send_sge = 1, .max_recv_sge = 1 },
	};

	*end = (struct end){ .device = device, .data = kunit_kzalloc(test, ROOM, GFP_KERNEL) };
	KUNIT_ASSERT_NOT_NULL(test, end->data);
	end->data += OFFSET;
	end->pd = keep(test, free_pd, ib_alloc_pd(device, 0));
	end->cq = keep(test, free_cq, ib_create_cq(device, NULL, NULL, NULL, &cq));
	qp.send_cq = end->cq;
	qp.recv_cq = end->cq;
	end->qp = keep(test, free_qp, ib_create_qp(end->pd, &qp));
}

static void aim(struct kunit *test, struct end *end, const struct end *peer)
{
	end->attr = (struct ib_qp_attr){
		.port_num = 1,
		.qp_access_flags = REMOTE_ACCESS,
		.ah_attr = { .type = RDMA_AH_ATTR_TYPE_IB, .port_num = 1 },
		.path_mtu = IB_MTU_1024,
		.dest_qp_num = peer->qp->qp_num,
		.min_rnr_timer = IB_RNR_TIMER_040_96,
		.timeout = 20,
		.retry_cnt = 7,
		.rnr_retry = 7,
	};
	rdma_ah_set_dlid(&end->attr.ah_attr, lid_of(test, peer->device));
}

static int make_ends(struct kunit *test)
{
	make_end(test, &requester, devices[1]);
	make_end(test, &responder, devices[2]);
	aim(test, &requester, &responder);
	aim(test, &responder, &requester);
	get_random_bytes(requester.data, SIZE);
	return 0;
}

static int move_to(struct end *end, enum ib_qp_state state)
{
	static const int masks[] = {
		[IB_QPS_INIT] = IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS,
		[IB_QPS_RTR] = IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
			       IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER,
		[IB_QPS_RTS] = IB_QP_SQ_PSN | IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY |
			       IB_QP_MAX_QP_RD_ATOMIC,
	};

	end->attr.qp_state = state;
	return ib_modify_qp(end->qp, &end->attr, IB_QP_STATE | masks[state]);
}

static void make_ready(struct kunit *test, struct end *end)
{
	for (enum ib_qp_state state = IB_QPS_INIT; state <= IB_QPS_RTS; state++)
		KUNIT_ASSERT_EQ(test, move_to(end, state), 0);
}

static void connect(struct kunit *test)
{
	make_ready(test, &requester);
	make_ready(test, &responder);
}

/* Waits for the next completion, and returns its status. */
static int outcome(struct kunit *test, struct end *end)
{
	struct ib_wc wc;
	int count;

	read_poll_timeout(ib_poll_cq, count, count, 20 * USEC_PER_MSEC, 60 * USEC_PER_SEC, false,
			  end->cq, 1, &wc);
	KUNIT_ASSERT_EQ(test, count, 1);
	return wc.status;
}

/* The adapter has no DMA device, so a DMA address is a kernel address. */
static struct ib_sge data_of(const struct end *end, u32 length)
{
	return (struct ib_sge){ (uintptr_t)end->data, length, end->pd->local_dma_lkey };
}

static void post_receive(struct kunit *test, u32 length)
{
	struct ib_sge sge = data_of(&responder, length);
	struct ib_recv_wr wr = { .sg_list = &sge, .num_sge = 1 };

	KUNIT_ASSERT_EQ(test, ib_post_recv(responder.qp, &wr, NULL), 0);
}

/* The key is the one to use or to invalidate, and the offset is in the responder's data. */
static void post(struct kunit *test, enum ib_wr_opcode opcode, u32 length, u32 key, int offset)
{
	struct ib_sge sge = data_of(&requester, length);
	struct ib_rdma_wr wr = {
		.wr = { .opcode = opcode, .sg_list = &sge, .num_sge = 1, .ex.invalidate_rkey = key },
		.remote_addr = (uintptr_t)responder.data + offset,
		.rkey = key,
	};

	KUNIT_ASSERT_EQ(test, ib_post_send(requester.qp, &wr.wr, NULL), 0);
}

/* Registers the responder's data through an end of its adapter, and returns the key. */
static u32 expose(struct kunit *test, struct end *end, int access)
{
	struct ib_reg_wr wr = { .wr.opcode = IB_WR_REG_MR, .access = access };
	struct scatterlist list;

	wr.mr = keep(test, free_mr, ib_alloc_mr(end->pd, IB_MR_TYPE_MEM_REG, SIZE / PAGE_SIZE + 2));
	wr.key = wr.mr->rkey;
	sg_init_one(&list, responder.data, SIZE);
	KUNIT_ASSERT_EQ(test, ib_dma_map_sg(end->device, &list, 1, DMA_BIDIRECTIONAL), 1);
	KUNIT_ASSERT_EQ(test, ib_map_mr_sg(wr.mr, &list, 1, NULL, PAGE_SIZE), 1);
	KUNIT_ASSERT_EQ(test, ib_post_send(end->qp, &wr.wr, NULL), 0);
	KUNIT_ASSERT_EQ(test, outcome(test, end), IB_WC_SUCCESS);
	return wr.key;
}

static void expect_untouched(struct kunit *test)
{
	KUNIT_EXPECT_NULL(test, memchr_inv(responder.data - OFFSET, 0, ROOM));
}

static void use_other_pkey(struct kunit *test, struct end *end)
{
	KUNIT_ASSERT_EQ(test, ib_find_pkey(end->device, 1, OTHER_PKEY, &end->attr.pkey_index), 0);
}

/* Each setting that fails a connection below works if both ends agree on it. */
static void agreed_path_carries_data(struct kunit *test)
{
	u32 key;

	add_grh(test, &requester, responder.device);
	add_grh(test, &responder, requester.device);
	use_other_pkey(test, &requester);
	use_other_pkey(test, &responder);
	rdma_ah_set_path_bits(&requester.attr.ah_attr, 1);
	responder.attr.ah_attr.ib.dlid++;
	requester.attr.path_mtu = IB_MTU_512;
	responder.attr.path_mtu = IB_MTU_512;
	connect(test);
	key = expose(test, &responder, ALL_ACCESS);

	post(test, IB_WR_RDMA_WRITE, SIZE, key, 0);
	KUNIT_ASSERT_EQ(test, outcome(test, &requester), IB_WC_SUCCESS);
	KUNIT_EXPECT_EQ(test, memcmp(requester.data, responder.data, SIZE), 0);

	get_random_bytes(responder.data, SIZE);
	post(test, IB_WR_RDMA_READ, SIZE, key, 0);
	KUNIT_ASSERT_EQ(test, outcome(test, &requester), IB_WC_SUCCESS);
	KUNIT_EXPECT_EQ(test, memcmp(requester.data, responder.data, SIZE), 0);
}

struct wrong_path {
	const char *desc;
	enum { DLID, PATH_BITS, PKEY, LONE_GRH, DGID, MTU } field;
	struct end *end;
};

#define AT_EITHER_END(field) \
	{ "the requester's " #field, field, &requester }, \
	{ "the responder's " #field, field, &responder }

static const struct wrong_path wrong_paths[] = {
	AT_EITHER_END(DLID),	 AT_EITHER_END(PATH_BITS), AT_EITHER_END(PKEY),
	AT_EITHER_END(LONE_GRH), AT_EITHER_END(DGID),	   AT_EITHER_END(MTU),
};

KUNIT_ARRAY_PARAM_DESC(wrong_path, wrong_paths, desc);

static void wrong_path_exhausts_retries(struct kunit *test)
{
	const struct wrong_path *wrong = test->param_value;
	struct end *end = wrong->end, *peer = end == &requester ? &responder : &requester;

	switch (wrong->field) {
	case DLID:
		rdma_ah_set_dlid(&end->attr.ah_attr, lid_of(test, devices[0]));
		break;
	case PATH_BITS:
		rdma_ah_set_path_bits(&end->attr.ah_attr, 1);
		break;
	case PKEY:
		use_other_pkey(test, end);
		break;
	case LONE_GRH:
		add_grh(test, end, peer->device);
		break;
	case DGID:
		add_grh(test, end, devices[0]);
		add_grh(test, peer, end->device);
		break;
	case MTU:
		end->attr.path_mtu = IB_MTU_512;
	}
	/* Two tries of 268 ms. */
	requester.attr.timeout = 16;
	requester.attr.retry_cnt = 1;
	connect(test);
	post_receive(test, SIZE);
	post(test, IB_WR_SEND, 16, 0, 0);
	post(test, IB_WR_SEND, 16, 0, 0);
	KUNIT_EXPECT_EQ(test, outcome(test, &requester), IB_WC_RETRY_EXC_ERR);
	KUNIT_EXPECT_EQ(test, outcome(test, &requester), IB_WC_WR_FLUSH_ERR);
	expect_untouched(test);
}

static void pkey_index_lies_in_the_table(struct kunit *test)
{
	requester.attr.pkey_index = requester.device->attrs.max_pkeys;
	KUNIT_EXPECT_EQ(test, move_to(&requester, IB_QPS_INIT), -EINVAL);
}

struct wrong_access {
	const char *desc;
	enum ib_wr_opcode opcode;
	int access, key_change, offset;
};

static const struct wrong_access wrong_accesses[] = {
	{ "another key of the region", IB_WR_RDMA_WRITE, ALL_ACCESS, .key_change = 1 },
	{ "a byte before it", IB_WR_RDMA_WRITE, ALL_ACCESS, .offset = -1 },
	{ "a byte behind it", IB_WR_RDMA_WRITE, ALL_ACCESS, .offset = SIZE - 15 },
	{ "a write without the right", IB_WR_RDMA_WRITE, ALL_ACCESS & ~IB_ACCESS_REMOTE_WRITE },
	{ "a read without the right", IB_WR_RDMA_READ, ALL_ACCESS & ~IB_ACCESS_REMOTE_READ },
};

KUNIT_ARRAY_PARAM_DESC(wrong_access, wrong_accesses, desc);

static void expect_refusal(struct kunit *test, enum ib_wr_opcode opcode, u32 key, int offset)
{
	post(test, opcode, 16, key, offset);
	KUNIT_EXPECT_EQ(test, outcome(test, &requester), IB_WC_REM_ACCESS_ERR);
	expect_untouched(test);
}

static void wrong_access_is_refused(struct kunit *test)
{
	const struct wrong_access *wrong = test->param_value;

	connect(test);
	expect_refusal(test, wrong->opcode,
		       expose(test, &responder, wrong->access) ^ wrong->key_change, wrong->offset);
}

static void other_domains_key_is_refused(struct kunit *test)
{
	struct end *other = kunit_kzalloc(test, sizeof(*other), GFP_KERNEL);

	KUNIT_ASSERT_NOT_NULL(test, other);
	make_end(test, other, responder.device);
	aim(test, other, &requester);
	make_ready(test, other);
	connect(test);
	expect_refusal(test, IB_WR_RDMA_WRITE, expose(test, other, ALL_ACCESS), 0);
}

static void locally_invalidated_key_is_refused(struct kunit *test)
{
	struct ib_send_wr wr = { .opcode = IB_WR_LOCAL_INV };

	connect(test);
	wr.ex.invalidate_rkey = expose(test, &responder, ALL_ACCESS);
	KUNIT_ASSERT_EQ(test, ib_post_send(responder.qp, &wr, NULL), 0);
	KUNIT_ASSERT_EQ(test, outcome(test, &responder), IB_WC_SUCCESS);
	expect_refusal(test, IB_WR_RDMA_WRITE, wr.ex.invalidate_rkey, 0);
}

static void remotely_invalidated_key_is_refused(struct kunit *test)
{
	u32 key;

	connect(test);
	key = expose(test, &responder, ALL_ACCESS);
	post_receive(test, SIZE);
	post(test, IB_WR_SEND_WITH_INV, 0, key, 0);
	KUNIT_ASSERT_EQ(test, outcome(test, &requester), IB_WC_SUCCESS);
	expect_refusal(test, IB_WR_RDMA_WRITE, key, 0);
}

static void send_waits_for_a_receive(struct kunit *test)
{
	connect(test);
	post(test, IB_WR_SEND, SIZE, 0, 0);
	/* Longer than seven RNR pauses. */
	msleep(500);
	post_receive(test, SIZE);
	KUNIT_EXPECT_EQ(test, outcome(test, &requester), IB_WC_SUCCESS);
	KUNIT_EXPECT_EQ(test, outcome(test, &responder), IB_WC_SUCCESS);
	KUNIT_EXPECT_EQ(test, memcmp(requester.data, responder.data, SIZE), 0);
}

static void send_exhausts_rnr_retries(struct kunit *test)
{
	requester.attr.rnr_retry = 2;
	connect(test);
	post(test, IB_WR_SEND, 16, 0, 0);
	KUNIT_EXPECT_EQ(test, outcome(test, &requester), IB_WC_RNR_RETRY_EXC_ERR);
}

static void short_receive_fails_both_ends(struct kunit *test)
{
	connect(test);
	post_receive(test, 15);
	post_receive(test, SIZE);
	post(test, IB_WR_SEND, 16, 0, 0);
	KUNIT_EXPECT_EQ(test, outcome(test, &requester), IB_WC_REM_INV_REQ_ERR);
	KUNIT_EXPECT_EQ(test, outcome(test, &responder), IB_WC_LOC_LEN_ERR);
	KUNIT_EXPECT_EQ(test, outcome(test, &responder), IB_WC_WR_FLUSH_ERR);
	KUNIT_EXPECT_NULL(test, memchr_inv(responder.data + 15, 0, SIZE - 15));
}

static int add(struct ib_device *device)
{
	unsigned int index;

	if (sscanf(dev_name(&device->dev), "sim%u", &index) == 1 && index < ARRAY_SIZE(devices))
		devices[index] = device;
	return 0;
}

/* The scenario removes no adapter meanwhile. */
static struct ib_client client = { .name = "rc_test", .add = add };

static int find_adapters(struct kunit_suite *suite)
{
	int ret = ib_register_client(&client);

	if (ret)
		return ret;
	ib_unregister_client(&client);
	return devices[0] && devices[1] && devices[2] ? 0 : -ENODEV;
}

static struct kunit_case cases[] = {
	KUNIT_CASE_SLOW(agreed_path_carries_data),
	KUNIT_CASE_PARAM_ATTR(wrong_path_exhausts_retries, wrong_path_gen_params,
			      { .speed = KUNIT_SPEED_SLOW }),
	KUNIT_CASE(pkey_index_lies_in_the_table),
	KUNIT_CASE_PARAM(wrong_access_is_refused, wrong_access_gen_params),
	KUNIT_CASE(other_domains_key_is_refused),
	KUNIT_CASE(locally_invalidated_key_is_refused),
	KUNIT_CASE(remotely_invalidated_key_is_refused),
	KUNIT_CASE_SLOW(send_waits_for_a_receive),
	KUNIT_CASE(send_exhausts_rnr_retries),
	KUNIT_CASE(short_receive_fails_both_ends),
	{}
};

static struct kunit_suite suite = {
	.name = "simhca_rc",
	.suite_init = find_adapters,
	.init = make_ends,
	.test_cases = cases,
};

kunit_test_suite(suite);

MODULE_DESCRIPTION("KUnit cases for the virtual adapter's reliable connections");
MODULE_LICENSE("GPL");
