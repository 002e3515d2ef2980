# SPDX-License-Identifier: GPL-2.0
# Plain `make` is an ordinary out-of-tree build. The other targets work in the sandbox.

KDIR ?= /lib/modules/$(shell uname -r)/build
# Debian's headers have the release as uname gives it only here.
release = $(or $(shell cut -sd '"' -f2 $(KDIR)/include/generated/utsrelease.h 2>/dev/null),$(shell uname -r))

.PHONY: modules clean help

modules: ## Build the modules for KDIR (default: the running kernel)
	@arguments=$$(scripts/configure $(KDIR) $(release)) && \
		$(MAKE) -C $(KDIR) M=$(CURDIR) $$arguments modules

clean: ## Remove what `make` built
	$(MAKE) -C $(KDIR) M=$(CURDIR) clean
	rm -rf bundle

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

-include $(sort $(wildcard scripts/*.mk))
