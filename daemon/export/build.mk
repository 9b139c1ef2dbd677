# SPDX-License-Identifier: GPL-2.0
PROTOC_C ?= protoc-c

$(BUILD)/generated/%.pb-c.c $(BUILD)/generated/%.pb-c.h: daemon/export/%.proto
	$(call say,PROTOC)
	@mkdir -p $(@D)
	$(Q)$(PROTOC_C) --proto_path=$(<D) --c_out=$(@D) $<

$(call objects,daemon/export/pprof.c): $(BUILD)/generated/pprof.pb-c.h
$(BUILD)/libxtraced.a: $(call objects,$(BUILD)/generated/pprof.pb-c.c)
