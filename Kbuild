# SPDX-License-Identifier: GPL-2.0
# All modules are built from this one file, so that a crate can be a prerequisite of another.

include $(src)/scripts/Kbuild.rust

ccflags-y += -I$(src)/include -I$(src)/include/uapi

core := drivers/infiniband/core/ibsa
udping := drivers/infiniband/ulp/udping/udping_main.o
exporters := $(core)/ibsa.o rust/rdma/rdma.o rust/sa/sa.o rust/helpers/helpers.o

obj-m += ibsa.o
ibsa-y := $(exporters) $(core)/glue.o $(core)/exports.o

$(eval $(call rust-library,rust/sa/sa.o))
$(eval $(call rust-library,rust/rdma/rdma.o,rdma_bindings))
$(eval $(call rust-library,$(core)/ibsa.o,rdma rdma_bindings sa))
$(obj)/rust/exports_generated.h: $(addprefix $(obj)/,$(exporters))
$(obj)/$(core)/exports.o: $(obj)/rust/exports_generated.h
CFLAGS_$(core)/exports.o := -I$(obj)/rust
CFLAGS_$(core)/glue.o := -I$(src)/$(core)
CFLAGS_REMOVE_rust/helpers/helpers.o := -Wmissing-prototypes -Wmissing-declarations

ifeq ($(IBSA_RUSTDOC),y)
include $(src)/scripts/Kbuild.rustdoc
endif

# IBSA_LAB=y adds the sample ULP, the virtual adapter and the test modules.
ifeq ($(IBSA_LAB),y)
obj-m += udping.o
udping-y := $(udping)
$(eval $(call rust-uses,$(udping),ibsa rdma sa))

simhca := drivers/infiniband/sw/simhca/simhca_main.o
provider := rust/rdma/provider
obj-m += simhca.o
simhca-y := $(simhca) $(provider)/rdma_provider.o $(provider)/helpers.o
$(eval $(call rust-library,$(provider)/rdma_provider.o,rdma_bindings))
$(eval $(call rust-uses,$(simhca),rdma_provider))
CFLAGS_REMOVE_$(provider)/helpers.o := -Wmissing-prototypes -Wmissing-declarations

obj-m += ibsa_probe.o ibsa_soak.o
ibsa_probe-y := $(addprefix tools/testing/ulps/probe/, \
	main.o options.o batch.o calls.o standing.o timing.o lids.o seeded.o single.o \
	parity.o upkeep.o)
ibsa_soak-y := $(addprefix tools/testing/ulps/soak/,main.o calls.o)

obj-m += stock_load.o
stock_load-y := tools/testing/ulps/stock/stock_load.o
endif
