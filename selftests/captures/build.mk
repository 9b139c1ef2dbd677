# SPDX-License-Identifier: GPL-2.0
# The target of test_captures, with each kind of entry site.

CAPTURE_TARGETS := $(patsubst %,$(BUILD)/captures/%,xray plain fentry mcount patchable)

$(BUILD)/captures/xray: CAPTURE_CC = $(CLANG) -fxray-instrument -fxray-instruction-threshold=1
$(BUILD)/captures/plain: CAPTURE_CC = gcc
$(BUILD)/captures/fentry: CAPTURE_CC = gcc -pg -mfentry
$(BUILD)/captures/mcount: CAPTURE_CC = gcc -pg
$(BUILD)/captures/patchable: CAPTURE_CC = $(CLANG) -fpatchable-function-entry=5

$(CAPTURE_TARGETS): selftests/captures/target.c selftests/captures/calls.h
	@mkdir -p $(@D)
	$(Q)$(CAPTURE_CC) -O2 -o $@ $<

$(BUILD)/unit/test_captures: | $(CAPTURE_TARGETS)
