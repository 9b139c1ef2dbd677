# SPDX-License-Identifier: GPL-2.0
# Each row of the matrix becomes builds/NAME, and builds/NAME.stripped on demand.

MATRIX := selftests/builds/matrix
MATRIX_INPUTS := $(wildcard selftests/builds/*) selftests/programs/counted.h

# $(call matrix_builds,AWK CONDITION)
matrix_builds = $(addprefix $(BUILD)/builds/,$(shell awk \
	'!/^\x23/ && ($$5 == "any" || $$5 == "$(ARCH)") && $(1) { print $$1 }' $(MATRIX)))
matrix_command = $(shell awk '$$1 == "$(@F)" { $$1 = $$2 = $$3 = $$4 = $$5 = ""; print }' $(MATRIX))
matrix_compile = $(matrix_command:GUARD=$(BRANCH_GUARD)) -Wall -Wextra $(if $(WERROR),-Werror)

$(call matrix_builds,$$4 ~ /\.c$$/): $(MATRIX_INPUTS)
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)$(matrix_compile) -o $@ $(addprefix selftests/builds/,\
		$(subst host.c,host.c guest.c,$(shell awk '$$1 == "$(@F)" { print $$4 }' $(MATRIX))))

# The library holds main too, so the program is the C runtime alone. The library is linked apart,
# as clang would put the XRay runtime into it.
$(call matrix_builds,$$4 == "shapes.so"): $(MATRIX_INPUTS)
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)$(matrix_compile) -fPIC -c -o $@.o selftests/builds/shapes.c
	$(Q)$(CC) -shared -Wl,-soname,$(@F).so -o $@.so $@.o
	$(Q)$(CC) -o $@ $@.so -Wl,-rpath,'$$ORIGIN'

$(call matrix_builds,$$4 == "crate.rs"): $(MATRIX_INPUTS)
	$(call say,RUSTC)
	@mkdir -p $@.parts
	$(Q)MAKEFLAGS= RUSTC_BOOTSTRAP=1 $(RUSTC) --edition 2021 --crate-name shapes $(matrix_command) \
		-Cstrip=debuginfo --out-dir $@.parts selftests/builds/crate.rs
	$(Q)mv $@.parts/shapes $@ && rmdir $@.parts

$(BUILD)/builds/%.stripped: $(BUILD)/builds/%
	$(call say,STRIP)
	$(Q)$(OBJCOPY) --strip-all $< $@

$(BUILD)/builds/sites: $(call objects,selftests/builds/sites.c) $(BUILD)/libxtraced.a
	$(call say,LD)
	@mkdir -p $(@D)
	$(Q)$(LINK) -o $@ $^ $(DAEMON_LIBS)

test-programs: $(BUILD)/builds/sites
test-programs: $(call matrix_builds,$$2 == "quick") $(BUILD)/builds/gcc-pg-O2.stripped
test-programs-full: $(call matrix_builds,$$2 == "full") \
	$(addsuffix .stripped,$(call matrix_builds,$$1 ~ /^(pg-static|clang-13-pg-O2|nop|patch-lld|patch-one)$$/))
