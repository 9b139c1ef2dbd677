# SPDX-License-Identifier: GPL-2.0
# The BPF program, embedded in the daemon as a skeleton. It needs only the kernel's UAPI headers.

BPFTOOL ?= $(firstword $(shell command -v bpftool) /usr/sbin/bpftool)
BPF_CFLAGS := -target bpf -mcpu=v3 -O2 -g -Wall -Wextra $(if $(WERROR),-Werror) -Idaemon \
	-Iinclude -Idaemon/arch/$(ARCH)/include -idirafter $(SYSROOT)/usr/include/$(ARCH)-linux-gnu \
	$(shell $(PKG_CONFIG) --cflags libbpf)

$(BUILD)/obj/%.bpf.o: %.bpf.c
	$(call say,BPF)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(BPF_CFLAGS) -ffreestanding -MMD -MP -c -o $@ $<

# Linking drops the DWARF, and keeps the BTF.
$(BUILD)/generated/probe.skel.h: $(BUILD)/obj/daemon/engine/bpf/probe.bpf.o
	$(call say,SKEL)
	@mkdir -p $(@D)
	$(Q)$(BPFTOOL) gen object $(<:.o=.linked.o) $<
	$(Q)$(BPFTOOL) gen skeleton $(<:.o=.linked.o) name probe_bpf >$@

$(call objects,daemon/engine/bpf/program.c): $(BUILD)/generated/probe.skel.h
