# SPDX-License-Identifier: GPL-2.0
# Duktape, the real program of the tests and benchmarks, from the source in Debian's duktape-dev.

DUKTAPE_SOURCE ?= /usr/share/duktape

# DWARF 4, because valgrind 3.19 cannot read clang's DWARF 5.
XRAY_CFLAGS := -O2 -gdwarf-4 -fxray-instrument -fxray-instruction-threshold=1
DUKTAPE_OBJECTS := $(BUILD)/duktape/duktape.o $(BUILD)/duktape/main.o

# Duktape seeds its string hash from an address, and the pivots of its sort from the time and an
# address. Each would change the call counts from run to run.
$(BUILD)/duktape/duktape.c: $(DUKTAPE_SOURCE)/duktape.c selftests/duktape/build.mk
	$(call say,GEN)
	@mkdir -p $(@D)
	$(Q)sed -e 's/\(res->hash_seed =\) .*(duk_uintptr_t) res;/\1 1; \/* pinned *\//' \
		-e 's/\(res->rnd_state\[0\] =\) .*duk_time_get.*;/\1 1; \/* pinned *\//' \
		-e 's/\(res->rnd_state\[1\]\) ^= tmp_u64;/\1 = 1; \/* pinned *\//' $< >$@
	$(Q)test "$$(grep -c '= 1; /\* pinned \*/' $@)" = 3 || \
		{ echo "$<: cannot find the three seeds; use Duktape 2.7" >&2; exit 1; }

$(BUILD)/duktape/duktape.o: $(BUILD)/duktape/duktape.c
	$(call say,CLANG)
	$(Q)$(CLANG) $(XRAY_CFLAGS) -I$(DUKTAPE_SOURCE) -c -o $@ $<

$(BUILD)/duktape/main.o: selftests/duktape/main.c
	$(call say,CLANG)
	@mkdir -p $(@D)
	$(Q)$(CLANG) $(XRAY_CFLAGS) -Wall -Wextra -isystem $(DUKTAPE_SOURCE) -c -o $@ $<

$(BUILD)/duk: $(DUKTAPE_OBJECTS)
	$(call say,LD)
	$(Q)$(CLANG) $(XRAY_CFLAGS) -o $@ $^ -lm

.PHONY: duktape demo
duktape: $(BUILD)/duk

demo: all $(BUILD)/duk
	$(BUILD)/xtracectl record -f 'duk_*' --top 15 -- $(BUILD)/duk selftests/duktape/bench.js
