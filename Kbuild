# SPDX-License-Identifier: GPL-2.0
# All modules are built from this one file, so that a crate can be a prerequisite of another.

include $(src)/scripts/Kbuild.rust

ccflags-y += -I$(src)/include -I$(src)/include/uapi

core := drivers/infiniband/core/ibsa

always-y += rust/sa/sa.o rust/rdma/rdma.o rust/helpers/helpers.o

$(eval $(call rust-library,rust/sa/sa.o))
$(eval $(call rust-library,rust/rdma/rdma.o,rdma_bindings))
CFLAGS_REMOVE_rust/helpers/helpers.o := -Wmissing-prototypes -Wmissing-declarations

# IBSA_LAB=y adds the virtual adapter and the test modules.
ifeq ($(IBSA_LAB),y)
endif
