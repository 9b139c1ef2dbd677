# SPDX-License-Identifier: GPL-2.0
# The entry points of the tests. T=PATTERN picks tests by name.

RUN_TESTS = XTRACE_BUILD=$(abspath $(BUILD)) selftests/e2e/run $(foreach glob,$(T),'$(glob)')
TEST_INPUTS := all $(BUILD)/dump-plans test-programs $(BUILD)/duk $(BUILD)/oracle/small.json $(BUILD)/oracle/bench.json

$(BUILD)/oracle/%.json: selftests/duktape/%.js $(BUILD)/duk selftests/e2e/oracle
	$(call say,ORACLE)
	@mkdir -p $(@D)
	$(Q)selftests/e2e/oracle $(BUILD)/duk $< >$@

.PHONY: test-inputs check-quick check check-full check-debug lint

# The second expansion waits for selftests/unit/build.mk, which is read later.
.SECONDEXPANSION:
test-inputs: $(TEST_INPUTS) $$(UNIT_TESTS)

check-quick: test-inputs
	$(Q)$(RUN_TESTS) --tier quick --on host

check: test-inputs
	$(Q)$(RUN_TESTS) --tier check

check-full: test-inputs test-programs-full
	$(Q)$(RUN_TESTS) --tier full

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
