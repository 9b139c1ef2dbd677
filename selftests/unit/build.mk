# SPDX-License-Identifier: GPL-2.0
# Each selftests/unit/test_NAME.c is one cmocka program. The other sources here are their support.
# Those in arch/ are for one processor.

UNIT_SOURCES := $(wildcard selftests/unit/test_*.c)
UNIT_SUPPORT := $(filter-out $(UNIT_SOURCES),$(wildcard selftests/unit/*.c))
UNIT_TESTS := $(patsubst selftests/unit/%.c,$(BUILD)/unit/%,$(UNIT_SOURCES))
ARCH_UNIT_SOURCES := $(wildcard selftests/unit/arch/$(ARCH)/test_*.c)
ARCH_UNIT_TESTS := $(patsubst %.c,$(BUILD)/unit/%,$(notdir $(ARCH_UNIT_SOURCES)))
UNIT_TESTS += $(ARCH_UNIT_TESTS)

$(BUILD)/unit/support.a: $(call objects,$(UNIT_SUPPORT))
	@mkdir -p $(@D)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/unit/%: $(BUILD)/obj/selftests/unit/%.o $(BUILD)/unit/support.a $(BUILD)/libxtraced.a
	$(call say,LD)
	$(Q)$(LINK) -o $@ $^ $(DAEMON_LIBS) -lcmocka

$(ARCH_UNIT_TESTS): $(BUILD)/unit/%: $(BUILD)/obj/selftests/unit/arch/$(ARCH)/%.o $(BUILD)/libxtraced.a
	$(call say,LD)
	@mkdir -p $(@D)
	$(Q)$(LINK) -o $@ $^ $(DAEMON_LIBS) -lcmocka

.PHONY: check-unit
check-unit: $(UNIT_TESTS)
	$(Q)set -e; for test in $^; do XTRACE_BUILD=$(abspath $(BUILD)) $$test; done
