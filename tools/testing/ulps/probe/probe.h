/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _IBSA_PROBE_H
#define _IBSA_PROBE_H

#include <rdma/ib_cache.h>
#include <linux/cleanup.h>
#include <rdma/ibsa.h>

/* Linux 6.1 has no __free(kvfree). */
DEFINE_FREE(array, void *, kvfree(_T))

/* Sets what the parameter reads as. */
__printf(1, 2) void probe_say(const char *format, ...);

struct ib_device *probe_device(const char *name);

/* The references to all entries of a port's GID table. */
int probe_gid_references(struct ib_device *device, u32 port);

/* The comparisons with the kernel. Each gets the rest of its line. */
int probe_paths(struct ib_device *device, u32 port, const char *arguments);
int probe_members(struct ib_device *device, u32 port, const char *arguments);
int probe_path(struct ib_device *device, u32 port, const char *arguments);
int probe_member(struct ib_device *device, u32 port, const char *arguments);
int probe_lids(struct ib_device *device, u32 port, const char *arguments);

/* The KEY=VALUE words of the other commands. */
struct probe_options {
	struct ib_device *device;
	u32 port;
	/* From dgid, dlid, sgid, pkey, service, class and grh. */
	struct ibsa_dest dest;
	/* Whose mask a query has, or which form of a call to use. */
	char like[8];
	u32 n, timeout, kernel, spread, every, trap, hosts, services, rate, mtu, flags;
	u32 together, skip, adapters;
};

int probe_parse(struct probe_options *options, struct ib_device *device, u32 port,
		const char *words);

/* Fills in the path query that the options describe, and returns its mask. */
ib_sa_comp_mask probe_question(const struct probe_options *options, struct sa_path_rec *rec);

/* Only a local service says what a path is good for. */
static inline bool probe_is_served(const struct sa_path_rec *rec)
{
	return rec->flags;
}

/* Returns the GIDs behind the LIDs from 1 to "hosts", for kvfree(), or NULL. */
union ib_gid *probe_gids(const struct probe_options *options);

/* Prints attributes as KEY=VALUE words. @ah may be NULL. */
void probe_describe(char *text, size_t size, int status, const struct ibsa_ah *ah);

/* batch.c */
int probe_query(const struct probe_options *options);
int probe_results(const struct probe_options *options);
int probe_cancel(const struct probe_options *options);
void probe_end_batch(void);

/* calls.c */
int probe_services(const struct probe_options *options);
int probe_guids(const struct probe_options *options);
int probe_resolve(const struct probe_options *options);
int probe_multipath(const struct probe_options *options);
int probe_lookup(const struct probe_options *options);

/* parity.c */
void probe_switch_service(bool on);
int probe_parity(const struct probe_options *options);

/* standing.c */
int probe_watch(const struct probe_options *options);
int probe_subscribe(const struct probe_options *options);
int probe_join(const struct probe_options *options);
int probe_heard(const struct probe_options *options);
int probe_quit(const struct probe_options *options);
int probe_release(const struct probe_options *options);

/* timing.c */
int probe_time_ah(const struct probe_options *options);
int probe_time_hits(const struct probe_options *options);
int probe_time_queries(const struct probe_options *options);
int probe_time_prefetch(const struct probe_options *options);

/* upkeep.c */
int probe_time_invalidate(const struct probe_options *options);
int probe_gather_notices(const struct probe_options *options);
int probe_time_notices(const struct probe_options *options);
int probe_metronome(const struct probe_options *options);
int probe_lateness(const struct probe_options *options);
void probe_end_upkeep(void);

#endif
