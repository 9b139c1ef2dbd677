# SPDX-License-Identifier: GPL-2.0
# "make module [KDIR=HEADERS]" builds $(BUILD)/kmod/RELEASE/xtrace.ko. Add C=2 to run sparse.

KDIR ?= /lib/modules/$(shell uname -r)/build
KERNEL_RELEASE := $(shell cut -s -d'"' -f2 $(KDIR)/include/generated/utsrelease.h 2>/dev/null)
MODULE_DIR := $(BUILD)/kmod/$(KERNEL_RELEASE)
MODULE_SOURCES := Kbuild $(shell find kmod include -name '*.[ch]')

# For a module in the target's folder. The kernel has its own name for a processor.
KBUILD_OPTIONS = $(if $(V),,-s) -C $(KDIR) M=$(abspath $(@D)) ARCH=$(ARCH:aarch64=arm64) \
	$(CROSS:%=CROSS_COMPILE=%-linux-gnu-) $(if $(WERROR),KCFLAGS=-Werror) \
	CONFIG_DEBUG_INFO_BTF_MODULES=

.PHONY: module
module: $(MODULE_DIR)/xtrace.ko

# Kbuild writes beside the sources, so it gets a tree of links to them.
$(MODULE_DIR)/xtrace.ko: $(MODULE_SOURCES) $(wildcard $(KDIR)/Module.symvers) $(if $(C),FORCE)
	$(if $(KERNEL_RELEASE),,$(error no kernel headers in $(KDIR); install them, or set KDIR))
	@mkdir -p $(@D)
	$(Q)cp -rsf $(abspath Kbuild kmod include) $(@D)
	$(Q)$(MAKE) $(KBUILD_OPTIONS) modules
	@touch $@

.PHONY: FORCE
FORCE:
