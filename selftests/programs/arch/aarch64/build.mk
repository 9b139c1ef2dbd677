# SPDX-License-Identifier: GPL-2.0
# Builds with BTI enforced and return addresses signed: programs/gcc-bti/NAME is plain, and
# programs/clang-bti/NAME has XRay's sleds. Another rule gets the same from GUARDED_FLAGS.

ifeq ($(ARCH),aarch64)
# The constructors of XRay's runtime and of the outlined atomics have no landing pads either.
GUARDED_START := selftests/programs/arch/aarch64/guarded_start.S
GUARDED_FLAGS := -mbranch-protection=standard -mno-outline-atomics -nostartfiles -Wl,-z,force-bti \
	$(GUARDED_START)
GUARDED_XRAY = $(CLANG) $(XRAY_CFLAGS) -fnoxray-link-deps

# $(call guarded_rule,FOLDER,SUFFIX,COMPILER AND FLAGS)
define guarded_rule
$(BUILD)/programs/$(1)/%: selftests/programs/%.$(2) $(GUARDED_START) $(wildcard selftests/programs/*.h)
	$$(call say,CC)
	@mkdir -p $$(@D)
	$(Q)$(3) $$(PROGRAM_FLAGS) -o $$@ $$< $(GUARDED_FLAGS)
	$(Q)readelf -n $$@ | grep -q 'AArch64 feature: BTI'
endef

$(eval $(call guarded_rule,gcc-bti,c,gcc -O2))
$(eval $(call guarded_rule,gcc-bti,cc,g++ -O2))
$(eval $(call guarded_rule,clang-bti,c,$$(GUARDED_XRAY)))
$(eval $(call guarded_rule,clang-bti,cc,$$(GUARDED_XRAY) --driver-mode=g++))

$(BUILD)/programs/gcc-bti/far: selftests/programs/arch/aarch64/far.c $(GUARDED_START)
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)gcc -O2 $(PROGRAM_FLAGS) -o $@ $< $(GUARDED_FLAGS) \
		-Wl,--section-start=.middle=0x7ff0000,--section-start=.high=0xff00000 \
		-Wl,--section-start=.top=0x13000000
test-programs: $(BUILD)/programs/gcc-bti/far

$(BUILD)/programs/gcc-O2/exclusive: selftests/programs/arch/aarch64/exclusive.c
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)gcc -O2 $(PROGRAM_FLAGS) -o $@ $<
test-programs: $(BUILD)/programs/gcc-O2/exclusive

GUARDED_NAMES := $(basename $(notdir $(wildcard selftests/programs/*.c selftests/programs/*.cc)))
test-programs: $(foreach name,gcc-bti clang-bti,$(GUARDED_NAMES:%=$(BUILD)/programs/$(name)/%))
endif
