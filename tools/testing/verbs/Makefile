# SPDX-License-Identifier: GPL-2.0
# Built for the guest by PROGRAMS=tools/testing/verbs.

here := /src/tools/testing/verbs
CFLAGS := -O2 -Wall -Wextra -Werror -I$(LAYER)/usr/include
LDFLAGS := -L$(wildcard $(LAYER)/usr/lib/*-linux-gnu) -Wl,--allow-shlib-undefined

all: $(OUT)/verbs_test $(OUT)/resolve_route

$(OUT)/verbs_test: $(here)/verbs_test.c $(here)/endpoint.c
	$(CC) $(CFLAGS) -o $@ $^ $(LDFLAGS) -pthread -l:libibverbs.so.1

$(OUT)/resolve_route: $(here)/resolve_route.c
	$(CC) $(CFLAGS) -o $@ $^ $(LDFLAGS) -l:librdmacm.so.1
