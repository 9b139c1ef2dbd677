# SPDX-License-Identifier: GPL-2.0
# Builds the programs into build/. A folder with rules of its own keeps them in a build.mk.

VERSION := 0.1.0
HOST_ARCH := $(shell uname -m)
ARCH ?= $(HOST_ARCH)
# The kernel and Debian have other names for the processors.
override ARCH := $(patsubst arm64,aarch64,$(patsubst amd64,x86_64,$(ARCH:x86=x86_64)))
CROSS := $(filter-out $(HOST_ARCH),$(ARCH))
BUILD ?= build$(CROSS:%=/%)

# A cross-build has compilers of the usual names, which build against a Debian root in the cache.
ifneq ($(and $(CROSS),$(filter-out clean,$(or $(MAKECMDGOALS),all))),)
TOOLS := $(shell BUILD=$(BUILD) selftests/vm/run --arch $(ARCH) --print-tools)
$(if $(TOOLS),,$(error cannot cross-build for $(ARCH)))
export PATH := $(TOOLS):$(PATH)
PKG_CONFIG ?= $(TOOLS)/pkg-config
SYSROOT := $(realpath $(BUILD)/root)
ifneq ($(filter %module kernel-test-modules kernel-test-inputs,$(MAKECMDGOALS)),)
KDIR := $(or $(KDIR),$(shell selftests/vm/run --arch $(ARCH) --print-kdir))
endif
endif

# Debian's, by its path: one that rustup has put earlier in PATH may be of any age.
RUSTC ?= $(or $(TOOLS),/usr/bin)/rustc
CLANG ?= clang
OBJCOPY ?= objcopy
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g

DAEMON_PACKAGES := libsystemd libmnl libbpf libelf libdw liblzma sqlite3 json-c libprotobuf-c zlib \
	inih libmicrohttpd
CTL_PACKAGES := libsystemd json-c smartcols ncursesw

XT_CPPFLAGS := -D_GNU_SOURCE -DXTRACE_VERSION='"$(VERSION)"' -Iinclude -Idaemon \
	-Idaemon/arch/$(ARCH)/include -isystem $(BUILD)/generated \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(DAEMON_PACKAGES) $(CTL_PACKAGES)))
XT_CFLAGS := -std=gnu11 -pthread -Wall -Wextra -Wshadow -Wmissing-prototypes -Wvla \
	-fstack-protector-strong $(if $(WERROR),-Werror)
DAEMON_LIBS := $(shell $(PKG_CONFIG) --libs $(DAEMON_PACKAGES)) -lZydis -liberty -lm
CTL_LIBS := $(shell $(PKG_CONFIG) --libs $(CTL_PACKAGES))

# Marks where indirect branches may land, for the test programs that are built so.
BRANCH_GUARD_x86_64 := -fcf-protection
BRANCH_GUARD_aarch64 := -mbranch-protection=standard
BRANCH_GUARD := $(BRANCH_GUARD_$(ARCH))

COMPILE = $(CC) $(XT_CPPFLAGS) $(CPPFLAGS) $(XT_CFLAGS) $(CFLAGS) -MMD -MP
LINK = $(CC) $(XT_CFLAGS) $(CFLAGS) $(LDFLAGS)

ifeq ($(V),)
Q := @
say = @printf '  %-7s %s\n' $(1) $@ >&2
endif

# *.bpf.c runs in the kernel and runtime/ in the target, so neither is linked into the daemon.
# Every host reads every processor's files; only a native/ folder is for its own alone.
DAEMON_SOURCES := $(sort $(shell find daemon -name '*.c' ! -name '*.bpf.c' ! -path '*/runtime/*' \
	! -path daemon/main.c \( ! -path 'daemon/arch/*/native/*' -o -path 'daemon/arch/$(ARCH)/*' \)))
CTL_SOURCES := $(wildcard ctl/*.c)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/xtraced $(BUILD)/xtracectl

$(BUILD)/obj/%.o: %.c
	$(call say,CC)
	@mkdir -p $(@D)
	$(Q)$(COMPILE) -c -o $@ $<

# Thin, so that files of one name in different stages stay apart.
$(BUILD)/libxtraced.a: $(call objects,$(DAEMON_SOURCES))
	$(call say,AR)
	$(Q)rm -f $@ && $(AR) qcsT $@ $^

$(BUILD)/xtraced: $(call objects,daemon/main.c) $(BUILD)/libxtraced.a
	$(call say,LD)
	$(Q)$(LINK) -o $@ $^ $(DAEMON_LIBS)

$(BUILD)/xtracectl: $(call objects,$(CTL_SOURCES) $(wildcard daemon/base/*.c))
	$(call say,LD)
	$(Q)$(LINK) -o $@ $^ $(CTL_LIBS)

clean:
	rm -rf $(BUILD)

include $(sort $(shell find $(wildcard daemon kmod selftests Documentation debian) -name build.mk))
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
