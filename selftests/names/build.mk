# SPDX-License-Identifier: GPL-2.0
# One program in each layout, and with its names in each place, for e2e/test_names.py.

NAMES := $(BUILD)/names
NAMES_LAYOUTS := bfd lld gold no-pie static static-pie folded no-dwarf no-id other other-no-id
NAMES_FLAGS_lld := -fuse-ld=lld
NAMES_FLAGS_gold := -fuse-ld=gold
NAMES_FLAGS_no-pie := -fno-pie -no-pie
NAMES_FLAGS_static := -fno-pie -static
NAMES_FLAGS_static-pie := -static-pie
NAMES_FLAGS_folded := -ffunction-sections -fPIC -fuse-ld=lld -Wl,--icf=all
NAMES_FLAGS_no-dwarf := -g0
NAMES_FLAGS_no-id := -Wl,--build-id=none
NAMES_FLAGS_other := -O1
NAMES_FLAGS_other-no-id := -O1 -Wl,--build-id=none
NAMES_SPLIT := bfd no-id other other-no-id

$(NAMES_LAYOUTS:%=$(NAMES)/%): $(NAMES)/%: $(wildcard selftests/names/*.[ch])
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)gcc -O2 -g -Wl,--build-id $(NAMES_FLAGS_$*) -o $@ $(filter %.c,$^)

$(NAMES)/%.debug: $(NAMES)/%
	$(Q)$(OBJCOPY) --only-keep-debug $< $@

$(NAMES)/%.stripped: $(NAMES)/% $(NAMES)/%.debug
	$(Q)$(OBJCOPY) --strip-all --add-gnu-debuglink=$<.debug $< $@

$(NAMES)/mini: $(NAMES)/bfd $(NAMES)/bfd.debug
	$(Q)$(OBJCOPY) --strip-debug $<.debug $@.symbols && xz -f $@.symbols
	$(Q)$(OBJCOPY) --strip-all --add-section .gnu_debugdata=$@.symbols.xz $< $@

$(NAMES)/rust-legacy $(NAMES)/rust-v0: $(NAMES)/rust-%: selftests/names/apart/mangled.rs
	$(call say,RUSTC)
	@mkdir -p $@.parts
	$(Q)MAKEFLAGS= RUSTC_BOOTSTRAP=1 $(RUSTC) --edition 2021 -O -Zunstable-options \
		-Csymbol-mangling-version=$* -Cstrip=debuginfo $(if $(WERROR),-Dwarnings) \
		--out-dir $@.parts $<
	$(Q)mv $@.parts/mangled $@ && rmdir $@.parts

$(NAMES)/long: selftests/names/apart/long.cc
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)g++ -O2 $(PROGRAM_FLAGS) -o $@ $<

NAMES_VERSIONS := $(addprefix versions-,plain stripped sizeless bare endbr)
NAMES_FLAGS_versions-stripped := -s
NAMES_FLAGS_versions-sizeless := -finhibit-size-directive
NAMES_FLAGS_versions-bare := -finhibit-size-directive -fno-asynchronous-unwind-tables
NAMES_FLAGS_versions-endbr := $(BRANCH_GUARD)

$(NAMES_VERSIONS:%=$(NAMES)/%): $(NAMES)/%: $(wildcard selftests/names/apart/versions.*) \
		selftests/names/names.h
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)gcc -O2 $(PROGRAM_FLAGS) -fPIC -shared $(NAMES_FLAGS_$*) -Wl,-soname,$*.so \
		-Wl,--version-script=$(filter %.map,$^) -o $@.so $(filter %.c,$^)
	$(Q)gcc -o $@ $@.so -Wl,-rpath,'$$ORIGIN'

.PHONY: names-programs
names-programs: $(addprefix $(NAMES)/,$(NAMES_LAYOUTS) mini $(NAMES_SPLIT:=.debug) \
	$(NAMES_SPLIT:=.stripped) rust-legacy rust-v0 long $(NAMES_VERSIONS))
test-programs: names-programs
