# SPDX-License-Identifier: GPL-2.0
# Each selftests/unit/test_NAME.c is one cmocka program. The other sources here are their support.

UNIT_SOURCES := $(wildcard selftests/unit/test_*.c)
UNIT_SUPPORT := $(filter-out $(UNIT_SOURCES),$(wildcard selftests/unit/*.c))
UNIT_TESTS := $(patsubst selftests/unit/%.c,$(BUILD)/unit/%,$(UNIT_SOURCES))

$(BUILD)/unit/support.a: $(call objects,$(UNIT_SUPPORT))
	@mkdir -p $(@D)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/unit/%: $(BUILD)/obj/selftests/unit/%.o $(BUILD)/unit/support.a $(BUILD)/libxtraced.a
	$(call say,LD)
	$(Q)$(LINK) -o $@ $^ $(DAEMON_LIBS) -lcmocka

.PHONY: check-unit
check-unit: $(UNIT_TESTS)
	$(Q)set -e; for test in $^; do XTRACE_BUILD=$(abspath $(BUILD)) $$test; done
