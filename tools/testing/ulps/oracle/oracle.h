/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _IBSA_ORACLE_H
#define _IBSA_ORACLE_H

#include <rdma/ib_cache.h>
#include <rdma/ibsa.h>

/* Sets what the parameter reads as. */
__printf(1, 2) void oracle_say(const char *format, ...);

struct ib_device *oracle_device(const char *name);

/* The references to all entries of a port's GID table. */
int oracle_gid_references(struct ib_device *device, u32 port);

/* The commands. Each gets the rest of its line. */
int oracle_paths(struct ib_device *device, u32 port, const char *arguments);
int oracle_members(struct ib_device *device, u32 port, const char *arguments);
int oracle_path(struct ib_device *device, u32 port, const char *arguments);
int oracle_member(struct ib_device *device, u32 port, const char *arguments);
int oracle_lids(struct ib_device *device, u32 port, const char *arguments);

#endif
