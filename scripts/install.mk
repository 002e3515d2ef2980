# SPDX-License-Identifier: GPL-2.0
# Installing and packaging. Documentation/install.rst and ulps.rst describe these targets.

PREFIX ?= /usr/local
CARGO_TARGET_DIR ?= target

version = $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
# The command is static, so that one build runs on any distribution. With a named target, that
# flag stays away from the compiler's macros.
target = $(or $(CARGO_BUILD_TARGET),$(shell rustc -vV | sed -n 's/^host: //p'))
cargo-flags = --release --locked --package ibsa-tool --target-dir $(CARGO_TARGET_DIR) --target $(target) \
	--config 'target.$(target).rustflags = ["-Ctarget-feature=+crt-static"]'
tool = $(CARGO_TARGET_DIR)/$(target)/release/ibsa
dkms-source = $(DESTDIR)/usr/src/ibsa-$(version)
# Through cargo, which knows the emulator of a cross build.
run-tool = cargo run --quiet $(cargo-flags) --
prefix = $(DESTDIR)$(PREFIX)
bash-completion = $(prefix)/share/bash-completion/completions/ibsa
fish-completion = $(prefix)/share/fish/vendor_completions.d/ibsa.fish
zsh-completion = $(prefix)/share/zsh/$(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions)/_ibsa
manual = $(prefix)/share/man/man8
alerts = $(prefix)/share/ibsa/alerts.yml
updates = $(DESTDIR)/lib/modules/$(1)/updates
refresh = $(if $(DESTDIR),true,depmod $(1))

.PHONY: install install-modules install-tool install-dkms uninstall dist rpm deb check-deb in-tree check-in-tree docs ulps ulps-install ulps-uninstall

install: install-modules install-tool ## Install the modules for KDIR, their headers and the ibsa command

# Debian's configuration names a signing key that only Debian has. Kbuild skips depmod where KDIR has
# no System.map.
install-modules: modules
	$(MAKE) -C $(KDIR) M=$(CURDIR) INSTALL_MOD_PATH=$(DESTDIR) INSTALL_MOD_DIR=updates/ibsa \
		INSTALL_MOD_STRIP=1 CONFIG_MODULE_SIG_ALL= modules_install
	install -Dm644 -t $(call updates,$(release))/ibsa Module.symvers
	install -Dm644 -t $(prefix)/include/ibsa/rdma include/rdma/*.h
	install -Dm644 -t $(prefix)/include/ibsa/uapi/rdma include/uapi/rdma/*.h
	scripts/install-devel $(KDIR) $(release) $(call updates,$(release))/ibsa/devel
	$(call refresh,$(release))

install-tool:
	cargo build $(cargo-flags)
	install -D $(tool) $(prefix)/bin/ibsa
	install -d $(manual) $(dir $(bash-completion) $(fish-completion) $(zsh-completion))
	install -Dm644 tools/ibsa/alerts/alerts.yml $(alerts)
	install -D -t $(dir $(alerts))slurm tools/ibsa/slurm/*
	$(run-tool) man $(manual)
	$(run-tool) completions bash >$(bash-completion)
	$(run-tool) completions fish >$(fish-completion)
	$(run-tool) completions zsh >$(zsh-completion)

install-dkms:
	test -e vendor/linux/rust || scripts/fetch-crates vendor/linux
	mkdir -p $(dkms-source)
	cp -r --parents Kbuild Makefile compat drivers/infiniband/core include rust vendor/linux \
		$(addprefix scripts/,Kbuild.rust Makefile.devel configure dkms/build fetch-source find-ofa \
		install-devel lib.sh prepare-kdir dkms/keep-devel) $(dkms-source)
	rm -r $(addprefix $(dkms-source)/rust/,sa/tests rdma/provider)
	sed 's/#MODULE_VERSION#/$(version)/' scripts/dkms/dkms.conf >$(dkms-source)/dkms.conf

# The rebuilt ULPs go too, since they cannot load without ibsa.
uninstall: ## Remove what install and ulps-install put in place
	rm -rf $(addprefix $(call updates,$(release))/,ibsa ibsa-ulps) $(prefix)/include/ibsa $(dir $(alerts))
	rm -f $(prefix)/bin/ibsa $(manual)/ibsa.8 $(manual)/ibsa-*.8 $(bash-completion) $(fish-completion) $(zsh-completion)
	$(call refresh,$(release))

dist: ## Build a source tarball that needs no download into build/
	@scripts/sandbox scripts/build-dist

rpm: dist ## Build the DKMS and tool RPMs from that tarball into build/
	@scripts/sandbox scripts/build-rpm

deb: ## Build the DKMS and tool packages into build/; with KDIR or SERIES, a module package for that kernel
ifneq ($(origin KDIR),file)
	@$(MAKE) modules
	@scripts/build-modules-deb ibsa.ko
else ifneq ($(SERIES),)
	@IBSA_SERIES=$(SERIES) scripts/sandbox bash -ec 'built=$$(scripts/build stock); scripts/build-modules-deb "$$built/ibsa.ko"'
else
	@scripts/sandbox scripts/build-deb
endif

check-deb: ## Install the packages on a clean Debian with SERIES (default: 6.12), use, upgrade and remove them
	@scripts/sandbox scripts/build-deb
	@tools/testing/packages/check $(or $(SERIES),6.12)

in-tree: ## Lay ibsa into the kernel source KSRC, as CONFIG_INFINIBAND_IBSA
	@scripts/lay-in-tree $(KSRC) >/dev/null
	@echo "Now enable CONFIG_INFINIBAND_IBSA, which needs CONFIG_RUST, and build the kernel."

check-in-tree: ## Build a kernel with ibsa in its tree, run the kernel's checks, and boot it
	@$(if $(SERIES),IBSA_SERIES=$(SERIES)) scripts/sandbox tools/testing/in-tree/check

docs: ## Build the manual and the rustdoc into build/html
	@scripts/sandbox scripts/build-docs /src/build/html

ulps: ## Rebuild IPoIB, ib_cm, rdma_cm and SRP on ibsa into build/ulps, for KDIR or else the lab's kernel
ifeq ($(origin KDIR),file)
	@$(if $(SERIES),IBSA_SERIES=$(SERIES)) scripts/sandbox bash -ec \
		'built=$$(scripts/build-ulps $(or $(KERNEL),stock)); install -Dm644 -t build/ulps "$$built"/*.ko'
else
	@$(MAKE) modules
	@scripts/compile-ulps $(KDIR) Module.symvers build/ulps
endif
	@ls build/ulps/*.ko

ulps-install: ulps-release = $(firstword $(shell modinfo -F vermagic build/ulps/ib_ipoib.ko 2>/dev/null))
ulps-install: ## Have modprobe pick the rebuilt ULPs in place of the kernel's
	@test -n "$(ulps-release)" || { echo "error: run make ulps first" >&2; exit 1; }
	@test -n "$(DESTDIR)" || modinfo -k $(ulps-release) ibsa >/dev/null 2>&1 || { \
		echo "error: these ULPs are for $(ulps-release), which has no ibsa; install that first" >&2; exit 1; }
	install -Dm644 -t $(call updates,$(ulps-release))/ibsa-ulps build/ulps/*.ko
	$(call refresh,$(ulps-release))

ulps-uninstall: ## Go back to the kernel's own ULPs, for every kernel
	@set -e; for folder in $(wildcard $(call updates,*)/ibsa-ulps); do \
		rm -rv "$$folder"; $(call refresh,"$$(basename "$${folder%/updates/*}")"); done
