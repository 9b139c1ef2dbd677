# SPDX-License-Identifier: GPL-2.0
# The goals of the kernel's own selftests. run_tests takes T=GLOB and KDIR=HEADERS, and needs root.

BUILD ?= build

.PHONY: all run_tests

all:
	@$(MAKE) --no-print-directory -C .. BUILD=$(BUILD) all kernel-test-inputs

# Without headers there is nothing to build, and the suite says why it skips.
run_tests: $(if $(KDIR)$(wildcard /lib/modules/$(shell uname -r)/build),all)
	@cd .. && XTRACE_BUILD=$(BUILD) selftests/kernel/run $(foreach glob,$(T),'$(glob)')
