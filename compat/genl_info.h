/* SPDX-License-Identifier: GPL-2.0 */
/* Before Linux 6.6, a request does not name its family, and a dump has no genl_info. */

/* Such a kernel has no Rust ULPs, so ibsa's family is the only one. */
static const struct genl_family *compat_family;

static inline int compat_genl_register_family(struct genl_family *family)
{
	if (cmpxchg(&compat_family, NULL, family))
		return -EBUSY;
	return genl_register_family(family);
}

static inline struct genl_info *compat_genl_info_dump(struct netlink_callback *cb,
						      struct genl_info *info)
{
	info->snd_seq = cb->nlh->nlmsg_seq;
	info->snd_portid = NETLINK_CB(cb->skb).portid;
	info->nlhdr = (struct nlmsghdr *)cb->nlh;
	info->genlhdr = nlmsg_data(cb->nlh);
	info->attrs = genl_dumpit_info(cb)->attrs;
	info->extack = cb->extack;
	genl_info_net_set(info, sock_net(cb->skb->sk));
	return info;
}

#define genl_register_family compat_genl_register_family
#define genl_info_dump(cb) compat_genl_info_dump(cb, &(struct genl_info){})
#define genl_info_net(info) genl_info_net((struct genl_info *)(info))
