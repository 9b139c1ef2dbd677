# SPDX-License-Identifier: GPL-2.0

$(BUILD)/dump-plans: $(call objects,selftests/plans/dump.c) $(BUILD)/libxtraced.a
	$(call say,LD)
	$(Q)$(LINK) -o $@ $^ $(DAEMON_LIBS)
