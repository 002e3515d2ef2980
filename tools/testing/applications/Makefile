# SPDX-License-Identifier: GPL-2.0
# Built for the guest by PROGRAMS=tools/testing/applications.

include /src/tools/testing/verbs/Makefile

all: $(OUT)/alltoall

$(OUT)/alltoall: alltoall.c
	$(CC) $(CFLAGS) -I$(wildcard $(LAYER)/usr/lib/*/openmpi/include) -o $@ $^ $(LDFLAGS) -l:libmpi.so.40
