# SPDX-License-Identifier: GPL-2.0
# Plain `make` is an ordinary out-of-tree build. The other targets work in the sandbox.

KDIR ?= /lib/modules/$(shell uname -r)/build
release = $(or $(file <$(KDIR)/include/config/kernel.release),$(shell uname -r))

.PHONY: modules clean help

modules: ## Build the modules for KDIR (default: the running kernel)
	@test -e $(KDIR)/rust/libkernel.rmeta || { \
		echo "error: $(KDIR) has no Rust metadata; see Documentation/install.rst" >&2; exit 1; }
	@scripts/check-ib-core $(release)
	$(MAKE) -C $(KDIR) M=$(CURDIR) modules

clean: ## Remove what `make` built
	$(MAKE) -C $(KDIR) M=$(CURDIR) clean

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

-include $(sort $(wildcard scripts/*.mk))
