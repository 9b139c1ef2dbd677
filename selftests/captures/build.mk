# SPDX-License-Identifier: GPL-2.0
# The target of test_captures, with each kind of entry site.

CAPTURE_TARGETS := $(patsubst %,$(BUILD)/captures/%,xray plain early mcount patchable)

# How gcc puts a site before the prologue.
CAPTURE_EARLY_x86_64 := -pg -mfentry
CAPTURE_EARLY_aarch64 := -fpatchable-function-entry=2

$(BUILD)/captures/xray: CAPTURE_CC = $(CLANG) -fxray-instrument -fxray-instruction-threshold=1
$(BUILD)/captures/plain: CAPTURE_CC = gcc
$(BUILD)/captures/early: CAPTURE_CC = gcc $(CAPTURE_EARLY_$(ARCH))
$(BUILD)/captures/mcount: CAPTURE_CC = gcc -pg
$(BUILD)/captures/patchable: CAPTURE_CC = $(CLANG) -fpatchable-function-entry=5

$(CAPTURE_TARGETS): selftests/captures/target.c selftests/captures/calls.h
	@mkdir -p $(@D)
	$(Q)$(CAPTURE_CC) -O2 -o $@ $<

$(BUILD)/unit/test_captures: | $(CAPTURE_TARGETS)
