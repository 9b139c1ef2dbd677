# SPDX-License-Identifier: GPL-2.0
# Libraries that the programs open.

$(BUILD)/programs/twins/%.so: selftests/programs/libraries/twin.c
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(XRAY_CFLAGS) -shared -fPIC -DNAME=$* -o $@ $<

test-programs: $(BUILD)/programs/twins/twin_a.so $(BUILD)/programs/twins/twin_b.so
