# SPDX-License-Identifier: GPL-2.0
# The process that test_trap_engines and test_throttle trace.

$(BUILD)/trap-target: selftests/trap/target.c
	$(call say,CLANG)
	@mkdir -p $(@D)
	$(Q)$(CLANG) -D_GNU_SOURCE -O2 -Wall -Wextra -pthread -fxray-instrument \
		-fxray-instruction-threshold=1 -o $@ $<

$(BUILD)/unit/test_trap_engines $(BUILD)/unit/test_throttle: | $(BUILD)/trap-target
