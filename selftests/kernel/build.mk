# SPDX-License-Identifier: GPL-2.0
# Each folder modules/NAME has a Kbuild, and becomes $(BUILD)/kernel-tests/RELEASE/NAME/NAME.ko.

TEST_MODULE_DIR := $(BUILD)/kernel-tests/$(KERNEL_RELEASE)
TEST_MODULE_NAMES := $(notdir $(wildcard selftests/kernel/modules/*))

# Its cases are skipped on a machine without the compiler.
XRAY_CC ?= clang-19
ifeq ($(shell command -v $(XRAY_CC)),)
TEST_MODULE_NAMES := $(filter-out xt_xray,$(TEST_MODULE_NAMES))
endif

.PHONY: kernel-test-inputs
kernel-test-inputs: module $(foreach name,$(TEST_MODULE_NAMES),$(TEST_MODULE_DIR)/$(name)/$(name).ko)

.SECONDEXPANSION:
$(TEST_MODULE_DIR)/%.ko: $$(wildcard selftests/kernel/modules/$$(*F)/*) \
		$(wildcard $(KDIR)/Module.symvers) $(if $(C),FORCE)
	$(if $(KERNEL_RELEASE),,$(error no kernel headers in $(KDIR); install them, or set KDIR))
	@mkdir -p $(@D)
	$(Q)cp -rsf $(abspath $(wildcard selftests/kernel/modules/$(*F)/*)) $(@D)
	$(Q)$(MAKE) $(if $(V),,-s) -C $(KDIR) M=$(abspath $(@D)) \
		$(if $(WERROR),KCFLAGS=-Werror) CONFIG_DEBUG_INFO_BTF_MODULES= modules
	@touch $@
