# SPDX-License-Identifier: GPL-2.0
# All modules are built from this one file, so that a crate can be a prerequisite of another.

include $(src)/scripts/Kbuild.rust

ccflags-y += -I$(src)/include -I$(src)/include/uapi

# A kernel that has ibsa in its tree needs only the lab's other modules from here.
ifndef CONFIG_INFINIBAND_IBSA
obj-m += ibsa.o
else ifneq ($(IBSA_LAB),y)
$(error this kernel has ibsa already, as CONFIG_INFINIBAND_IBSA)
endif
ibsa-dir := drivers/infiniband/core/ibsa
include $(src)/$(ibsa-dir)/Makefile.inc

# In a kernel's tree, these are options of Kconfig.
ifeq ($(CONFIG_KUNIT),y)
RUSTFLAGS_rust/rdma/rdma.o += --cfg CONFIG_RUST_RDMA_KUNIT_TEST
RUSTFLAGS_$(ibsa-dir)/ibsa.o += --cfg CONFIG_INFINIBAND_IBSA_KUNIT_TEST
endif

ifeq ($(IBSA_RUSTDOC),y)
include $(src)/scripts/Kbuild.rustdoc
endif

# IBSA_LAB=y adds the sample ULP, the virtual adapter and the test modules.
ifeq ($(IBSA_LAB),y)
udping := drivers/infiniband/ulp/udping/udping_main.o
obj-$(if $(CONFIG_INFINIBAND_IBSA),,m) += udping.o
udping-y := $(udping)
$(eval $(call rust-uses,$(udping),ibsa rdma sa))

simhca := drivers/infiniband/sw/simhca/simhca_main.o
provider := rust/rdma/provider
obj-m += simhca.o
simhca-y := $(simhca) $(provider)/rdma_provider.o $(provider)/helpers.o
$(eval $(call rust-library,$(provider)/rdma_provider.o,rdma_bindings))
RUSTFLAGS_$(provider)/rdma_provider.o += $(rdma-series)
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
