# SPDX-License-Identifier: GPL-2.0
# The long reliability runs. Documentation/reliability.rst describes them.

SCHEDULES ?= 20000
MINUTES ?= 20
ROUNDS ?= 5
FAULTS ?= failover,lid_move,link_cut
RUNS ?= 10000000
simulation := scripts/sandbox cargo run --quiet --locked --profile checked -p simulation --

.PHONY: bench simulate simulate-faults storm storm-sweep fuzz recovery applications soak

bench: ## Measure ibsa against the kernel's client and ibacm, in one boot (NAME=parts)
	@$(if $(SERIES),IBSA_SERIES=$(SERIES)) scripts/sandbox tools/testing/bench/run $(if $(call given,NAME),$(NAME))

simulate: ## The state machine under 20,000 random schedules (SCHEDULES=n; SEED=n replays one)
	@$(simulation) $(if $(SEED),replay $(SEED),schedules $(SCHEDULES))

simulate-faults: ## Put known faults into the state machine, and show that the schedules find each (NAME=one)
	@scripts/sandbox tools/testing/simulation/find-faults $(NAME)

storm: ## Simulate 40,000 hosts at job start, SM failover and rack loss, on ibsa and the C client's rule
	@$(simulation) storm $(or $(HOSTS),40000)

storm-sweep: ## The same at a twentieth of the size, over windows, jitters and lifetimes
	@$(simulation) sweep $(or $(HOSTS),2000)

fuzz: ## Fuzz each parser ten million times (RUNS=n, NAME=target)
	@scripts/sandbox tools/testing/fuzz/run $(RUNS) $(NAME)

# The guest's clock counts its instructions, so the host's load does not show in the times. With an
# LMC, OpenSM would answer with another of the target's LIDs, whose route the next cut misses.
recovery: ## Time how SRP, NVMe and NFS get over faults, with ibsa and without (ROUNDS=n, FAULTS=a,b)
	@tools/testing/lab/enter run HOSTS=4 LMC=0 CPUS=1 QEMU_ARGS='-icount shift=0' \
		VARIABLES='ROUNDS=$(ROUNDS) FAULTS=$(FAULTS)' \
		TIMEOUT=$$(($(ROUNDS) * 900 + 300)) SCRIPT=tools/testing/ulps/recovery.sh

applications: ## Run perftest, libfabric, Open MPI, iSER and rdma-core's tests on ibsa (NAME=programs|iser|rdma-core)
	@scripts/sandbox tools/testing/applications/run $(if $(call given,NAME),$(NAME))

soak: ## Use the whole C API on the debug kernel while the fabric changes (MINUTES=n), lose a rack, break storage
	@tools/testing/lab/enter run KERNEL=debug ULPS=ibsa VARIABLES=MINUTES=$(MINUTES) \
		TIMEOUT=$$(($(MINUTES) * 60 + 1200)) \
		TOPOLOGY=tools/testing/lab/one-switch.topology SCRIPT=tools/testing/ulps/soak/long.sh
	@tools/testing/lab/enter scenarios NAME=flood KERNEL=debug VARIABLES=DATAGRAMS=100000 TIMEOUT=3600
	@tools/testing/lab/enter scenarios NAME=rack-loss HOSTS=640
	@tools/testing/lab/enter scenarios NAME='why-cost ping long-lists' VERBOSE=yes HOSTS=2048 TIMEOUT=1800
	@$(MAKE) --no-print-directory recovery ROUNDS=1
	@$(MAKE) --no-print-directory applications
