// SPDX-License-Identifier: GPL-2.0
/* A NETLINK_RDMA socket in the kernel. Socket and buffer handling is nearly all inline. */

#include <linux/capability.h>
#include <linux/cred.h>
#include <linux/netlink.h>
#include <linux/random.h>
#include <linux/sched/mm.h>
#include <linux/sched/task.h>
#include <net/sock.h>
#include <rdma/rdma_netlink.h>

/* On Linux 6.1, joining or leaving a group takes CAP_NET_ADMIN, which the current task may lack. */
static int rdma_nl_set_option(struct socket *sock, int name, int value)
{
	const struct cred *own = override_creds(init_task.cred);
	int err = sock->ops->setsockopt(sock, SOL_NETLINK, name, KERNEL_SOCKPTR(&value),
					sizeof(value));

	revert_creds(own);
	return err;
}

struct socket *rdma_helper_nl_open(int rcvbuf, void (*data_ready)(struct sock *), void *context)
{
	/* Autobind would pick the caller's process ID, which a daemon may need later. */
	struct sockaddr_nl address = {
		.nl_family = AF_NETLINK,
		.nl_pid = get_random_u32_inclusive(PID_MAX_LIMIT, INT_MAX),
	};
	struct sockaddr_nl peer = { .nl_family = AF_NETLINK };
	struct socket *sock;
	int err;

	err = sock_create_kern(&init_net, AF_NETLINK, SOCK_RAW, NETLINK_RDMA, &sock);
	if (err)
		return ERR_PTR(err);
	sock->sk->sk_rcvbuf = rcvbuf;
	sock->sk->sk_user_data = context;
	sock->sk->sk_data_ready = data_ready;
	/*
	 * Without NETLINK_NO_ENOBUFS, an overrun would mark the socket congested, and it would
	 * receive nothing more. Connecting makes the socket accept unicasts from ib_core only.
	 */
	err = rdma_nl_set_option(sock, NETLINK_NO_ENOBUFS, 1) ?:
	      kernel_bind(sock, (void *)&address, sizeof(address)) ?:
	      kernel_connect(sock, (void *)&peer, sizeof(peer), 0);
	if (err) {
		sock_release(sock);
		return ERR_PTR(err);
	}
	return sock;
}

/* Leaving the group waits for each multicast under way, and so for the last call of data_ready. */
void rdma_helper_nl_close(struct socket *sock)
{
	rdma_nl_set_option(sock, NETLINK_DROP_MEMBERSHIP, RDMA_NL_GROUP_LS);
	sock_release(sock);
}

void *rdma_helper_nl_context(struct sock *sk)
{
	return sk->sk_user_data;
}

int rdma_helper_nl_listen(struct socket *sock, bool on)
{
	return rdma_nl_set_option(sock, on ? NETLINK_ADD_MEMBERSHIP : NETLINK_DROP_MEMBERSHIP,
				  RDMA_NL_GROUP_LS);
}

u32 rdma_helper_nl_drops(struct socket *sock)
{
	return sk_drops_read(sock->sk);
}

/* Most kernels let anybody join the group, but ib_core takes replies only from CAP_NET_ADMIN. */
static int rdma_nl_note_listener(struct sock *sk, struct sk_buff *skb, void *found)
{
	struct file *file = sk->sk_socket->file;

	if (!file || file_ns_capable(file, &init_user_ns, CAP_NET_ADMIN))
		*(int *)found = 1;
	return 1;
}

/* Detects other group members with a broadcast whose filter notes each and delivers to none. */
int rdma_helper_nl_others_listen(struct socket *sock)
{
	struct sk_buff *skb = alloc_skb(NLMSG_HDRLEN, GFP_NOWAIT);
	int err, found = 0;

	if (!skb)
		return -ENOMEM;
	skb_put_zero(skb, NLMSG_HDRLEN);
	err = netlink_broadcast_filtered(sock->sk, skb, 0, RDMA_NL_GROUP_LS, GFP_NOWAIT,
					 rdma_nl_note_listener, &found);
	return err && err != -ESRCH ? err : found;
}

/*
 * Takes the next message from the kernel. The skb stays charged to the socket, and holds a
 * reference to it.
 */
struct sk_buff *rdma_helper_nl_dequeue(struct sock *sk)
{
	struct sk_buff *skb;

	while ((skb = skb_dequeue(&sk->sk_receive_queue)) && NETLINK_CB(skb).portid)
		consume_skb(skb);
	if (skb)
		sock_hold(sk);
	return skb;
}

void rdma_helper_nl_consume(struct sk_buff *skb)
{
	struct sock *sk = skb->sk;

	consume_skb(skb);
	sock_put(sk);
}

const void *rdma_helper_nl_data(const struct sk_buff *skb, u32 *len)
{
	*len = skb_headlen(skb);
	return skb->data;
}

/* A multicast clones the buffer if, and only if, it has a second receiver. */
bool rdma_helper_nl_is_shared(const struct sk_buff *skb)
{
	return skb->cloned;
}

struct sk_buff *rdma_helper_nl_swap_next(struct sk_buff *skb, struct sk_buff *next)
{
	swap(skb->next, next);
	return next;
}

/* consume_skb() is inline in a kernel without tracepoints. */
void rdma_helper_consume_skb(struct sk_buff *skb)
{
	consume_skb(skb);
}

/* All of the buffer is headroom, so netlink finds no tail to trim, and never reallocates it. */
struct sk_buff *rdma_helper_nl_alloc_sender(u32 size)
{
	struct sk_buff *skb = alloc_skb(size, GFP_KERNEL);

	if (skb)
		skb_reserve(skb, skb_tailroom(skb));
	return skb;
}

/* ib_core handles the message inside netlink_unicast(), so the buffer can be reused. */
int rdma_helper_nl_send(struct socket *sock, struct sk_buff *skb, const void *message, u32 len)
{
	unsigned int noio;
	int err;

	if (!len || len % NLMSG_ALIGNTO || len > skb_headroom(skb))
		return -EMSGSIZE;
	memcpy(skb_push(skb, len), message, len);
	/* NETLINK_SKB_DST keeps netlink_capable() from checking the socket's NULL file. */
	NETLINK_CB(skb) = (struct netlink_skb_parms){ .flags = NETLINK_SKB_DST };
	/*
	 * Linux 6.1 allocates with GFP_KERNEL inside this send, and storage may be waiting for this
	 * path.
	 */
	noio = memalloc_noio_save();
	/*
	 * ib_core has a semaphore for each netlink client, all in one lock class. "rdma link del"
	 * holds nldev's while it waits for an adapter's workers, and a worker takes the local
	 * service's here. Lockdep would take the two semaphores for the same lock, and report a
	 * deadlock.
	 */
	lockdep_off();
	err = netlink_unicast(sock->sk, skb_get(skb), 0, MSG_DONTWAIT);
	lockdep_on();
	memalloc_noio_restore(noio);
	skb_orphan(skb);
	skb_pull(skb, skb->len);
	return min(err, 0);
}
