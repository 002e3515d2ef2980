/* SPDX-License-Identifier: GPL-2.0 */
/*
 * netlink_broadcast_filtered(), for a filter that lets nothing through: ibsa only wants to see a
 * group's members. Linux 5.16 to 6.5 have no call that shows them.
 *
 * All subscribed sockets of a protocol are on one list, newest first. A broadcast keeps that list
 * from changing while it calls each receiver's sk_data_ready(). So a new socket joins a group that
 * the protocol does not use, is sent a message there, and walks the list from its callback.
 */

#include <linux/cred.h>
#include <linux/sched/mm.h>
#include <linux/sched/task.h>

#define COMPAT_UNUSED_GROUP 32

struct compat_walk {
	struct sock *sender;
	struct sk_buff *skb;
	u32 group;
	int (*filter)(struct sock *sk, struct sk_buff *skb, void *data);
	void *data;
	struct task_struct *task;
};

static inline void compat_walk_members(struct sock *first)
{
	struct compat_walk *walk = first->sk_user_data;
	struct sockaddr_nl address;
	struct sock *sk = first;

	/* A message from anyone else can be a unicast, which does not hold the list. */
	if (walk->task != current || !in_task())
		return;
	hlist_for_each_entry_continue(sk, sk_bind_node) {
		if (sk == walk->sender || !net_eq(sock_net(sk), sock_net(first)))
			continue;
		/* A socket leaves the list before it loses sk_socket. */
		if (kernel_getsockname(sk->sk_socket, (void *)&address) >= 0 &&
		    address.nl_groups & BIT(walk->group - 1))
			walk->filter(sk, walk->skb, walk->data);
	}
}

/* Consumes the buffer. Unlike the real function, it sleeps. */
static inline int netlink_broadcast_filtered(struct sock *sender, struct sk_buff *skb, u32 portid,
					     u32 group, gfp_t gfp,
					     int (*filter)(struct sock *, struct sk_buff *, void *),
					     void *data)
{
	struct compat_walk walk = { sender, skb, group, filter, data, current };
	struct sockaddr_nl address = {
		.nl_family = AF_NETLINK,
		.nl_pid = get_random_u32_inclusive(PID_MAX_LIMIT, INT_MAX),
		.nl_groups = BIT(COMPAT_UNUSED_GROUP - 1),
	};
	struct sockaddr_nl kernel = { .nl_family = AF_NETLINK };
	/* Joining the group may take CAP_NET_ADMIN. */
	const struct cred *own = override_creds(init_task.cred);
	unsigned int noio = memalloc_noio_save();
	struct socket *sock;
	int err;

	err = sock_create_kern(sock_net(sender), AF_NETLINK, SOCK_RAW, sender->sk_protocol, &sock);
	if (!err) {
		sock->sk->sk_user_data = &walk;
		sock->sk->sk_data_ready = compat_walk_members;
		/* Connected, it takes no unicast from user space, which could outlast `walk`. */
		err = kernel_bind(sock, (void *)&address, sizeof(address)) ?:
		      kernel_connect(sock, (void *)&kernel, sizeof(kernel), 0) ?:
		      netlink_broadcast(sender, skb_get(skb), portid, COMPAT_UNUSED_GROUP, gfp);
		sock_release(sock);
	}
	memalloc_noio_restore(noio);
	revert_creds(own);
	consume_skb(skb);
	return err ?: -ESRCH;
}
