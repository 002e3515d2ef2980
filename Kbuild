# SPDX-License-Identifier: GPL-2.0
# All modules are built from this one file, so that a crate can be a prerequisite of another.

ccflags-y += -I$(src)/include -I$(src)/include/uapi

# The Makefile sets IBSA_CRATES for a kernel whose own Rust, if it has any, does not serve.
ifneq ($(IBSA_CRATES),)
include $(src)/compat/Kbuild.bundled
ibsa-rust := bundle/ibsa_merged.o compat/bindings/helpers.o
ibsa-exporters := bundle/ibsa_merged.o
endif

include $(src)/scripts/Kbuild.rust

# A kernel that has ibsa in its tree needs only the lab's other modules from here.
ifndef CONFIG_INFINIBAND_IBSA
obj-m += ibsa.o
else ifneq ($(IBSA_LAB),y)
$(error this kernel has ibsa already, as CONFIG_INFINIBAND_IBSA)
endif
ibsa-dir := drivers/infiniband/core/ibsa
include $(src)/$(ibsa-dir)/Makefile.inc
$(eval $(call merged,bundle/ibsa_merged.o,$(ibsa-crates)))

# In a kernel's tree, these are options of Kconfig.
ifeq ($(CONFIG_KUNIT)$(IBSA_CRATES),y)
RUSTFLAGS_rust/rdma/rdma.o += --cfg CONFIG_RUST_RDMA_KUNIT_TEST
RUSTFLAGS_$(ibsa-dir)/ibsa.o += --cfg CONFIG_INFINIBAND_IBSA_KUNIT_TEST
endif

ifeq ($(IBSA_RUSTDOC),y)
include $(src)/scripts/Kbuild.rustdoc
endif

# IBSA_LAB=y adds the sample ULP, the virtual adapter and the test modules.
ifeq ($(IBSA_LAB),y)
ifeq ($(IBSA_CRATES),)
udping := drivers/infiniband/ulp/udping/udping_main.o
obj-$(if $(CONFIG_INFINIBAND_IBSA),,m) += udping.o
udping-y := $(udping)
$(eval $(call rust-uses,$(udping),ibsa rdma sa))
endif

simhca := drivers/infiniband/sw/simhca/simhca_main.o
provider := rust/rdma/provider
obj-m += simhca.o
simhca-crates := $(simhca) $(provider)/rdma_provider.o
simhca-y := $(if $(IBSA_CRATES),bundle/simhca_merged.o compat/bindings/helpers.o,$(simhca-crates)) \
	$(provider)/helpers.o
$(eval $(call merged,bundle/simhca_merged.o,$(simhca-crates)))
$(eval $(call uses-compat,$(provider)/helpers.o))
$(eval $(call rust-library,$(provider)/rdma_provider.o,rdma_bindings))
RUSTFLAGS_$(provider)/rdma_provider.o += $(rdma-series)
$(eval $(call rust-uses,$(simhca),rdma_provider))
CFLAGS_REMOVE_$(provider)/helpers.o := -Wmissing-prototypes -Wmissing-declarations

obj-m += ibsa_probe.o ibsa_soak.o
ibsa_probe-y := $(addprefix tools/testing/ulps/probe/, \
	main.o options.o batch.o calls.o standing.o timing.o lids.o seeded.o single.o \
	parity.o upkeep.o)
$(eval $(call uses-compat,tools/testing/ulps/probe/calls.o))
ibsa_soak-y := $(addprefix tools/testing/ulps/soak/,main.o calls.o)

obj-m += stock_load.o
stock_load-y := tools/testing/ulps/stock/stock_load.o
endif
