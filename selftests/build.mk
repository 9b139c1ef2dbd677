# SPDX-License-Identifier: GPL-2.0
# The entry points of the tests. T=PATTERN picks tests by name.

RUN_TESTS = XTRACE_BUILD=$(abspath $(BUILD)) selftests/e2e/run $(foreach glob,$(T),'$(glob)')
TEST_INPUTS := all $(BUILD)/dump-plans test-programs $(BUILD)/duk $(BUILD)/oracle/small.json $(BUILD)/oracle/bench.json

# Goes before a command that needs a machine of the build's processor.
ON_TARGET = $(if $(CROSS),BUILD=$(BUILD) selftests/vm/run --arch $(ARCH) --no-build --no-module --)

SHORT_LIST_INPUTS := $(addprefix $(BUILD)/,$(shell awk '!/^\x23/ { $$1 = ""; print }' selftests/e2e/short-list))

# $(call cross_make,GOAL) builds for the arm64 guests, which an AArch64 machine does not need.
cross_make = $(if $(filter aarch64,$(HOST_ARCH)),,$(MAKE) --no-print-directory ARCH=aarch64 \
	BUILD=$(BUILD)/aarch64 $(1))

$(BUILD)/oracle/%.json: selftests/duktape/%.js $(BUILD)/duk selftests/e2e/oracle
	$(call say,ORACLE)
	@mkdir -p $(@D)
	$(Q)selftests/e2e/oracle $(BUILD)/duk $< >$@

.PHONY: test-inputs short-list-inputs check-inputs check-quick check check-arm64 check-full check-debug lint

# The second expansion waits for selftests/unit/build.mk, which is read later.
.SECONDEXPANSION:
test-inputs: $(TEST_INPUTS) $$(UNIT_TESTS)

short-list-inputs: all $(SHORT_LIST_INPUTS)

check-inputs: test-inputs
	+$(Q)$(call cross_make,short-list-inputs)

check-quick: test-inputs
	$(Q)$(RUN_TESTS) --tier quick --on host

check: check-inputs
	$(Q)$(RUN_TESTS) --tier check

check-full: test-inputs test-programs-full
	+$(Q)$(call cross_make,test-inputs test-programs-full)
	$(Q)$(RUN_TESTS) --tier full

check-arm64:
	+$(Q)$(or $(call cross_make,test-inputs test-programs-full),\
		$(error this is an AArch64 machine; run make check-full))
	$(Q)$(RUN_TESTS) --tier full --on arm64-$(or $(GUEST),6.1)

# GUEST=6.1 takes the other series.
DEBUG_SERIES = $(or $(GUEST),6.12)
DEBUG_VM = BUILD=$(BUILD) selftests/vm/run --debug --kernel $(DEBUG_SERIES)
check-debug: all test-programs
	$(Q)kdir=$$($(DEBUG_VM) --print-kdir) && $(MAKE) --no-print-directory KDIR=$$kdir kernel-test-inputs
	$(Q)$(if $(T),,MAKEFLAGS= BUILD=$(BUILD) selftests/vm/prove-checkers $(DEBUG_SERIES))
	$(Q)$(DEBUG_VM) --no-build --timeout 7200 -- selftests/kernel/run $(foreach glob,$(T),'$(glob)')
	$(Q)$(if $(T),,$(DEBUG_VM) --no-build --timeout 1200 -- selftests/kernel/without-ptrace)

lint:
	$(Q)BUILD=$(BUILD) selftests/lint

# For selftests/lint, which must parse the sources as the compiler does.
print-%:
	@: $(info $($*))
