# SPDX-License-Identifier: GPL-2.0
# The process that the tests of the engines trace.

$(BUILD)/trap-target: selftests/trap/target.c
	$(call say,CLANG)
	@mkdir -p $(@D)
	$(Q)$(CLANG) -D_GNU_SOURCE -O2 -Wall -Wextra -pthread -fxray-instrument \
		-fxray-instruction-threshold=1 -o $@ $<

$(addprefix $(BUILD)/unit/test_,trap_engines trap_throttle throttle): | $(BUILD)/trap-target
