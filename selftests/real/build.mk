# SPDX-License-Identifier: GPL-2.0
# What callgrind counts in Debian's programs. harness/real.py has their workloads.

REAL_PROGRAMS := python3.11 git sqlite3 ninja rg hexyl
REAL_ORACLES := $(REAL_PROGRAMS:%=$(BUILD)/oracle/real/%.json)

$(BUILD)/steady.so: selftests/real/steady.c
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)$(CC) -D_GNU_SOURCE -O2 -Wall -Wextra -fno-builtin -shared -fPIC -o $@ $<

# A package gives its files their old times, so its arrival shows only in dpkg's own file.
$(BUILD)/oracle/real/%.json: $(BUILD)/steady.so selftests/real/oracle selftests/real/rules.ninja \
	selftests/e2e/harness/real.py $(or $(SYSROOT),$(wildcard /var/lib/dpkg/status))
	$(call say,ORACLE)
	@mkdir -p $(@D)
	$(Q)XTRACE_BUILD=$(abspath $(BUILD)) $(ON_TARGET) selftests/real/oracle $* >$@

test-inputs: $(REAL_ORACLES)
