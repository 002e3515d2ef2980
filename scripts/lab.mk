# SPDX-License-Identifier: GPL-2.0
# The lab's targets. Documentation/lab.rst describes them and their options.

lab-options := SCRIPT KERNEL SERIES MODULES ULPS LMC TOPOLOGY HOSTS OPENSM_ARGS WIRE_ARGS IBSA_ARGS FABRIC \
	OFA_DIR RELEASE OUT CPUS MEMORY QEMU_ARGS TIMEOUT VARIABLES PROGRAMS

# $(call given,NAMES): NAME='VALUE' for those on the command line. The environment often has a NAME or an OUT.
given = $(foreach name,$(1),$(if $(and $(findstring command line,$(origin $(name))),$($(name))), \
	'$(name)=$(subst ','\'',$($(name)))'))

# The sandbox cross-compiles for ARCH. Kbuild's own targets take it as they always do.
ifeq ($(origin ARCH),command line)
export IBSA_ARCH := $(ARCH)
native-goals := $(filter-out modules clean help install% uninstall ulps% demo run scenario deb,$(MAKECMDGOALS))
$(if $(and $(filter-out x86_64,$(ARCH)),$(native-goals)),$(error make $(native-goals) takes no ARCH=$(ARCH)))
endif

lab := tools/testing/lab/enter

.PHONY: demo run scenario lint check test

demo: ## Boot the lab, serve the stock IPoIB and rdma_cm, and send a datagram
	@$(lab) run MODULES=tools/testing/cm_route $(call given,$(lab-options)) SCRIPT=tools/testing/lab/demo.sh

run: ## Run SCRIPT=file, or a shell, in the lab's guest
	@$(lab) run $(call given,$(lab-options))

scenario: ## Run the scenarios whose names start with NAME
	@$(lab) scenarios $(call given,NAME VERBOSE $(lab-options))

lint: ## Run rustfmt, clippy, shellcheck and checkpatch
	@$(lab) lint

check: ## Run the formatter, the linters and the tests that need no kernel
	@$(lab) check

test: ## Run lint, host tests, KUnit and scenarios, and build the manual
	@$(lab) test $(call given,TOPOLOGY)
