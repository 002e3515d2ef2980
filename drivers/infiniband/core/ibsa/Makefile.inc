# SPDX-License-Identifier: GPL-2.0
# The objects of ibsa.ko. The Makefile that includes this has rust/ beside it, so that one crate can
# be a prerequisite of another, and sets `ibsa-dir` to the way from there to here.

ibsa-crates := $(ibsa-dir)/ibsa.o rust/rdma/rdma.o rust/sa/sa.o
ibsa-rust ?= $(ibsa-crates)
ibsa-y := $(ibsa-rust) rust/helpers/helpers.o $(ibsa-dir)/glue.o $(ibsa-dir)/exports.o
ibsa-exporters ?= $(ibsa-crates) rust/helpers/helpers.o

$(eval $(call rust-library,rust/sa/sa.o))
$(eval $(call rust-bindings,$(ibsa-dir)/bindings/ibsa_bindings.o,rdma_bindings))
$(eval $(call rust-library,$(ibsa-dir)/ibsa.o,ibsa_bindings rdma sa))
$(obj)/$(ibsa-dir)/bindings/generated.rs: private bindgen-edits += \
	-e 's/pub struct /$(pound)[derive(Copy, Clone)] &/g'
RUSTFLAGS_rust/sa/sa.o += --cfg KBUILD
CFLAGS_$(ibsa-dir)/glue.o := -I$(src)/$(ibsa-dir)

# The C API is what the crate names ibsa_*. Generic and inline code of a crate is compiled into its
# users, and can call any of its other symbols.
quiet_cmd_ibsa_exports = EXPORTS $@
      cmd_ibsa_exports = $(NM) -p --defined-only $(real-prereqs) | \
	awk '$$2 ~ /^[TRDB]$$/ && $$3 ~ /^(ibsa_|_R|rdma_helper_)/ && $$3 !~ /__module_init/ { \
		if ($$3 !~ /^ibsa_/) print "extern int " $$3 ";"; \
		print "EXPORT_SYMBOL_GPL(" $$3 ");" }' >$@

$(obj)/rust/exports_generated.h: $(addprefix $(obj)/,$(ibsa-exporters)) FORCE
	$(call if_changed,ibsa_exports)

$(obj)/$(ibsa-dir)/exports.o: $(obj)/rust/exports_generated.h
CFLAGS_$(ibsa-dir)/exports.o := -I$(obj)/rust
targets += rust/exports_generated.h
