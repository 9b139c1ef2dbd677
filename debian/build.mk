# SPDX-License-Identifier: GPL-2.0
# "make deb" builds the source and binary packages into $(BUILD)/deb. The tools write in and above
# the tree that they build, so they get a copy.

DEB_DIR := $(BUILD)/deb
DEB_TREE := $(DEB_DIR)/xtraced-$(VERSION)
DEB_OBJECTS ?= $(DEB_DIR)/objects
DEB_CONTENTS := Documentation Kbuild LICENSE Makefile README.md ctl daemon debian include kmod selftests

# A cross-build takes its libraries from the cached root, of which dpkg knows nothing. It makes its
# own compilers, and the packaging tools need this machine's. Debhelper moves HOME, and the cache
# must not follow.
ifneq ($(CROSS),)
DEB_OPTIONS := --host-type $(ARCH)-linux-gnu --no-check-builddeps
DEB_ENVIRONMENT = PATH='$(subst $(TOOLS):,,$(PATH))' XTRACE_CACHE=$(abspath $(SYSROOT)/../../..) \
	DEB_LIBRARIES="$$($(CURDIR)/selftests/vm/run --arch $(ARCH) --print-libraries)"
endif

.PHONY: deb
deb:
	@command -v dh_dkms >/dev/null || \
		{ echo "debhelper or dh-dkms is missing; run selftests/setup deb" >&2; exit 1; }
	@test "$$(dpkg-parsechangelog -S Version)" = $(VERSION) || \
		{ echo "debian/changelog is not at version $(VERSION); add an entry" >&2; exit 1; }
	$(Q)rm -rf $(DEB_TREE) $(DEB_DIR)/xtraced*_* && mkdir -p $(DEB_TREE)
	$(Q)tar -c --exclude=__pycache__ $(DEB_CONTENTS) | tar -x -C $(DEB_TREE)
	$(Q)cd $(DEB_TREE) && env -u MAKEFLAGS -u MAKELEVEL -u BUILD -u ARCH $(DEB_ENVIRONMENT) \
		DEB_OBJECTS=$(abspath $(DEB_OBJECTS)) \
		dpkg-buildpackage --no-sign $(DEB_OPTIONS) >../log 2>&1 || { tail -n 30 ../log >&2; exit 1; }
	$(Q)rm -rf $(DEB_TREE)
	@ls $(DEB_DIR)/*.deb
