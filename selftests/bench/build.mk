# SPDX-License-Identifier: GPL-2.0
# "make bench" runs every section; S=NAME picks some, and REPEATS=N sets the rounds.

BENCH_FDR := $(BUILD)/bench/fdr.o -Wl,--wrap=main
BENCH_EMPTY := selftests/bench/empty.c selftests/programs/counted.h \
	daemon/arch/$(ARCH)/include/thread_ops.h
BENCH_EMPTY_FLAGS = $(PROGRAM_FLAGS) -Idaemon/arch/$(ARCH)/include

$(BUILD)/bench/fdr.o: selftests/bench/fdr.c selftests/programs/counted.h
	$(call say,CLANG)
	@mkdir -p $(@D)
	$(Q)$(CLANG) -O2 $(PROGRAM_FLAGS) -c -o $@ $<

$(BUILD)/bench/empty.o: $(BENCH_EMPTY)
	$(call say,CLANG)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(XRAY_CFLAGS) $(BENCH_EMPTY_FLAGS) -c -o $@ $<

$(BUILD)/bench/empty: $(BUILD)/bench/empty.o
	$(call say,LD)
	$(Q)$(CLANG) $(XRAY_CFLAGS) -pthread -o $@ $<

$(BUILD)/bench/empty-fdr: $(BUILD)/bench/empty.o $(BUILD)/bench/fdr.o
	$(call say,LD)
	$(Q)$(CLANG) $(XRAY_CFLAGS) -pthread -o $@ $< $(BENCH_FDR)

$(BUILD)/bench/duk-fdr: $(BUILD)/duk $(BUILD)/bench/fdr.o
	$(call say,LD)
	$(Q)$(CLANG) $(XRAY_CFLAGS) -o $@ $(DUKTAPE_OBJECTS) $(BENCH_FDR) -lm

# uftrace 0.13 crashes Duktape when it patches the sleds, so it gets builds of its usual kind.
$(BUILD)/bench/empty-pg: $(BENCH_EMPTY)
	$(call say,CLANG)
	@mkdir -p $(@D)
	$(Q)$(CLANG) -O2 -pg $(BENCH_EMPTY_FLAGS) -o $@ $<

$(BUILD)/bench/duk-pg: $(BUILD)/duktape/duktape.c selftests/duktape/main.c
	$(call say,CLANG)
	@mkdir -p $(@D)
	$(Q)$(CLANG) -O2 -pg -I$(DUKTAPE_SOURCE) -o $@ $^ -lm

$(BUILD)/bench/empty-plain: $(BENCH_EMPTY)
	$(call say,CLANG)
	@mkdir -p $(@D)
	$(Q)$(CLANG) -O2 $(BENCH_EMPTY_FLAGS) -o $@ $<

$(BUILD)/bench/duk-plain: $(BUILD)/duktape/duktape.c selftests/duktape/main.c
	$(call say,CLANG)
	@mkdir -p $(@D)
	$(Q)$(CLANG) -O2 -I$(DUKTAPE_SOURCE) -o $@ $^ -lm

$(BUILD)/bench/tight: selftests/bench/tight.c $(wildcard selftests/programs/*.h)
	$(call say,CLANG)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(XRAY_CFLAGS) $(PROGRAM_FLAGS) -o $@ $<

$(BUILD)/bench/duk-turns: selftests/bench/turns.c selftests/programs/counted.h $(BUILD)/duk
	$(call say,CLANG)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(XRAY_CFLAGS) $(PROGRAM_FLAGS) -o $@ $< $(DUKTAPE_OBJECTS) -Wl,--wrap=main -lm

$(BUILD)/bench/duk-twin.so: $(BUILD)/duktape/duktape.c selftests/duktape/main.c
	$(call say,CLANG)
	@mkdir -p $(@D)
	$(Q)$(CLANG) -O2 -shared -fPIC -Wl,-Bsymbolic -I$(DUKTAPE_SOURCE) -o $@ $^ -lm

.PHONY: bench bench-inputs bench-programs
bench-programs: $(BUILD)/bench/empty $(BUILD)/bench/empty-fdr $(BUILD)/bench/empty-pg \
	$(BUILD)/bench/empty-plain $(BUILD)/bench/getppid $(BUILD)/bench/tight

bench-inputs: all bench-programs $(BUILD)/bench/duk-fdr $(BUILD)/bench/duk-pg \
	$(BUILD)/oracle/bench.json $(BUILD)/programs/clang/workers $(BUILD)/bench/duk-plain \
	$(BUILD)/programs/clang-O2/many $(BUILD)/bench/duk-turns $(BUILD)/bench/duk-twin.so \
	$(BUILD)/programs/clang/many

BENCH_NATIVE = $(if $(CROSS),$(error times need a real $(ARCH) machine; try make bench-instructions))

bench: $(if $(CROSS),,bench-inputs)
	$(BENCH_NATIVE)
	$(Q)XTRACE_BUILD=$(abspath $(BUILD)) selftests/bench/run $(REPEATS:%=--repeats %) $(S)

$(BUILD)/bench/reader: $(call objects,selftests/bench/reader.c) $(BUILD)/libxtraced.a
	$(call say,LD)
	@mkdir -p $(@D)
	$(Q)$(LINK) -o $@ $^ -lm

.PHONY: bench-reader
bench-reader: $(BUILD)/bench/reader
	$(BENCH_NATIVE)
	$(Q)$<

$(BUILD)/bench/getppid: selftests/bench/getppid.c selftests/programs/counted.h
	$(call say,CLANG)
	@mkdir -p $(@D)
	$(Q)$(CLANG) -O2 $(PROGRAM_FLAGS) -o $@ $<

BENCH_VM := selftests/vm/run --arch $(ARCH) --icount --no-build

# On the running kernel, or with GUEST=SERIES in a guest that counts instructions. DEBUG=1 boots
# the debug kernel there.
.PHONY: bench-kernel
bench-kernel: all $(BUILD)/bench/getppid
	$(if $(GUEST),,$(BENCH_NATIVE))
	$(Q)BUILD=$(BUILD) XTRACE_BUILD=$(abspath $(BUILD)) \
		$(GUEST:%=$(BENCH_VM) $(if $(DEBUG),--debug) --kernel % --) \
		selftests/bench/kernel $(REPEATS:%=--repeats %)

# GUEST is as for bench-kernel.
.PHONY: bench-patch
bench-patch: all $(BUILD)/bench/empty
	$(if $(GUEST),,$(BENCH_NATIVE))
	$(Q)BUILD=$(BUILD) XTRACE_BUILD=$(abspath $(BUILD)) \
		$(GUEST:%=$(BENCH_VM) --kernel % --) selftests/bench/patch

# In a guest of each processor, which only an x86-64 machine can boot.
.PHONY: bench-instructions bench-instructions-inputs
bench-instructions-inputs: all $(BUILD)/bench/empty $(BUILD)/bench/empty-plain

bench-instructions: bench-instructions-inputs
	$(if $(filter aarch64,$(ARCH)),$(error run this on x86-64 and without ARCH; it builds for both))
	+$(Q)$(call cross_make,bench-instructions-inputs)
	$(Q)XTRACE_BUILD=$(abspath $(BUILD)) selftests/bench/instructions $(GUEST:%=--kernel %)
