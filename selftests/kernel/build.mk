# SPDX-License-Identifier: GPL-2.0
# Each folder modules/NAME has a Kbuild, and becomes $(BUILD)/kernel-tests/RELEASE/NAME/NAME.ko.

TEST_MODULE_DIR := $(BUILD)/kernel-tests/$(KERNEL_RELEASE)
TEST_MODULE_NAMES := $(notdir $(wildcard selftests/kernel/modules/*))

# Its cases are skipped on a machine without the compiler.
XRAY_CC ?= clang-19
ifeq ($(shell command -v $(XRAY_CC)),)
TEST_MODULE_NAMES := $(filter-out xt_xray,$(TEST_MODULE_NAMES))
endif

.PHONY: kernel-test-inputs kernel-test-modules
kernel-test-inputs: kernel-test-modules
kernel-test-modules: module $(foreach name,$(TEST_MODULE_NAMES),$(TEST_MODULE_DIR)/$(name)/$(name).ko)

.SECONDEXPANSION:
$(TEST_MODULE_DIR)/%.ko: $$(wildcard selftests/kernel/modules/$$(*F)/*) \
		$(wildcard $(KDIR)/Module.symvers) $(if $(C),FORCE)
	$(if $(KERNEL_RELEASE),,$(error no kernel headers in $(KDIR); install them, or set KDIR))
	@mkdir -p $(@D)
	$(Q)cp -rsf $(abspath $(wildcard selftests/kernel/modules/$(*F)/*)) $(@D)
	$(Q)$(MAKE) $(KBUILD_OPTIONS) modules
	@touch $@

# The processes that the cases patch. Linking with -pg would add a profiler and its signals.
# Only x86 has -mfentry.
RESTLESS := $(patsubst %,$(BUILD)/programs/%/restless,clang mcount $(if $(filter x86_64,$(ARCH)),fentry))
PATCH_TOOLS := $(addprefix $(BUILD)/programs/gcc-O2/,cycles remaps)

$(BUILD)/programs/clang/restless: RESTLESS_CC = $(CLANG) $(XRAY_CFLAGS)
$(BUILD)/programs/mcount/restless: RESTLESS_CC = gcc -O2 -pg
$(BUILD)/programs/fentry/restless: RESTLESS_CC = gcc -O2 -pg -mfentry
$(RESTLESS): selftests/programs/special/restless.c selftests/programs/counted.h
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)$(RESTLESS_CC) $(PROGRAM_FLAGS) -c -o $@.o $<
	$(Q)$(filter-out -pg,$(RESTLESS_CC)) -pthread -o $@ $@.o

$(PATCH_TOOLS): $(BUILD)/programs/gcc-O2/%: selftests/programs/special/%.c \
		selftests/programs/counted.h include/xtrace/bus.h
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)gcc -O2 $(XT_CPPFLAGS) $(PROGRAM_FLAGS) -o $@ $< -Wl,--as-needed $(CTL_LIBS)

# What this machine has the tools for. The cases that need the rest are skipped.
KERNEL_TEST_PROGRAMS := $(PATCH_TOOLS) $(filter-out %/clang/restless,$(RESTLESS))
ifneq ($(wildcard $(shell $(CLANG) --print-runtime-dir 2>/dev/null)/libclang_rt.xray*),)
KERNEL_TEST_PROGRAMS += $(addprefix $(BUILD)/programs/,clang/restless clang/blocked clang/confined \
	twins/twin_a.so)
ifneq ($(and $(wildcard $(DUKTAPE_SOURCE)/duktape.c),$(shell command -v valgrind), \
	$(shell command -v llvm-xray)),)
KERNEL_TEST_PROGRAMS += $(BUILD)/duk $(BUILD)/oracle/small.json
endif
endif

.PHONY: kernel-test-programs
kernel-test-programs: $(KERNEL_TEST_PROGRAMS)
kernel-test-inputs test-programs: kernel-test-programs
