# SPDX-License-Identifier: GPL-2.0
# The direct engine's runtime. It runs inside targets, so the user's CFLAGS do not apply to it.

RUNTIME_SOURCES := daemon/arch/$(ARCH)/runtime/routines.S daemon/arch/runtime/hit.c
RUNTIME_FLAGS = -O2 -fPIE -ffreestanding -nostdlib -static -mgeneral-regs-only \
	-fno-stack-protector -fno-asynchronous-unwind-tables -fno-jump-tables $(RUNTIME_FLAGS_$(ARCH)) \
	-Wl,--build-id=none,-e,0,-T,daemon/arch/runtime/link.ld

$(BUILD)/generated/runtime.bin: $(RUNTIME_SOURCES) daemon/arch/runtime/layout.h \
		daemon/arch/runtime/link.ld daemon/arch/$(ARCH)/include/thread_ops.h
	$(call say,RUNTIME)
	@mkdir -p $(@D)
	$(Q)$(CC) $(XT_CPPFLAGS) $(XT_CFLAGS) $(RUNTIME_FLAGS) -o $@.elf $(RUNTIME_SOURCES)
	$(Q)$(OBJCOPY) -O binary -j .text $@.elf $@

$(call objects,daemon/arch/runtime_code.c): $(BUILD)/generated/runtime.bin
$(call objects,daemon/arch/runtime_code.c): XT_CPPFLAGS += -Wa,-I$(BUILD)/generated
