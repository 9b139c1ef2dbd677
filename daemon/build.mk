# SPDX-License-Identifier: GPL-2.0
# "make install", "make install-module" and their opposites. Documentation/service.rst has the rest.

PREFIX ?= /usr/local
prefix ?= $(PREFIX)
exec_prefix ?= $(prefix)
bindir ?= $(exec_prefix)/bin
sbindir ?= $(exec_prefix)/sbin
datarootdir ?= $(prefix)/share
datadir ?= $(datarootdir)
mandir ?= $(datarootdir)/man
sysconfdir ?= /etc
unitdir ?= $(prefix)/lib/systemd/system
bashcompletiondir ?= $(datadir)/bash-completion/completions
zshcompletiondir ?= $(datadir)/zsh/$(if $(filter /usr,$(prefix)),vendor-completions,site-functions)
dbusinterfacedir ?= $(datadir)/dbus-1/interfaces
dbusservicedir ?= $(datadir)/dbus-1/system-services
# The bus and polkit look for no policy under another prefix.
dbuspolicydir ?= $(if $(filter /usr,$(prefix)),$(datadir),$(sysconfdir))/dbus-1/system.d
polkitactiondir ?= $(if $(filter /usr/local,$(prefix)),/usr/share,$(datadir))/polkit-1/actions
moduledir ?= /lib/modules/$(KERNEL_RELEASE)/updates

INSTALL ?= install
RST2MAN ?= rst2man

MAN_PAGES := $(BUILD)/man/xtracectl.1 $(BUILD)/man/xtraced.8 \
	$(if $(wildcard Documentation/xtraced.conf.rst),$(BUILD)/man/xtraced.conf.5)

# A warning is an error. Tables lose their vertical lines, which groff cannot draw across a page break.
define man_rule
$(BUILD)/man/%.$(1): Documentation/%.rst
	$$(call say,MAN)
	@mkdir -p $$(@D)
	$(Q)$(RST2MAN) --halt=warning $$< $$@
	$(Q)sed -i '/^\.TS/,/^\.TE/{/^|[l|]*\./y/|/ /}' $$@
endef
$(foreach section,1 5 8,$(eval $(call man_rule,$(section))))

# Calls $(1) with the mode, the source and the destination of each file but the configuration.
define each_installed
$(call $(1),755,$(BUILD)/xtraced,$(sbindir)/xtraced)
$(call $(1),755,$(BUILD)/xtracectl,$(bindir)/xtracectl)
$(call $(1),644,$(BUILD)/service/xtraced.service,$(unitdir)/xtraced.service)
$(call $(1),644,$(BUILD)/service/org.xtrace.Tracer1.service,$(dbusservicedir)/org.xtrace.Tracer1.service)
$(call each_into,$(1),daemon/api/*.conf,$(dbuspolicydir))
$(call each_into,$(1),daemon/api/*.xml,$(dbusinterfacedir))
$(call each_into,$(1),daemon/api/*.policy,$(polkitactiondir))
$(call each_into,$(1),ctl/completion/xtracectl,$(bashcompletiondir))
$(call each_into,$(1),ctl/completion/_xtracectl,$(zshcompletiondir))
$(foreach page,$(MAN_PAGES),$(call $(1),644,$(page),$(call man_path,$(page)))$(newline))
endef

define newline


endef
each_into = $(foreach file,$(wildcard $(2)),$(call $(1),644,$(file),$(3)/$(notdir $(file)))$(newline))
man_path = $(mandir)/man$(subst .,,$(suffix $(1)))/$(notdir $(1))
install_file = $(Q)$(INSTALL) -D -m $(1) $(2) '$(DESTDIR)$(3)'
remove_file = $(Q)rm -f '$(DESTDIR)$(3)'

CONFIG_SAMPLE := $(wildcard daemon/config/xtraced.conf)
CONFIG_DIR = $(DESTDIR)$(sysconfdir)/xtraced

SERVICE_OPTIONS = $(if $(filter-out /etc,$(sysconfdir)), --config $(sysconfdir)/xtraced/xtraced.conf)

# Made anew each time, since the directories may differ from the last run's.
$(BUILD)/service/%: daemon/api/%.in FORCE
	@mkdir -p $(@D)
	$(Q)sed -e 's|@bindir@|$(bindir)|g' -e 's|@sbindir@|$(sbindir)|g' \
		-e 's|@options@|$(SERVICE_OPTIONS)|g' $< >$@.new && mv -f $@.new $@

.PHONY: man install uninstall install-module uninstall-module
man: $(MAN_PAGES)

install: all man $(BUILD)/service/xtraced.service $(BUILD)/service/org.xtrace.Tracer1.service
	$(call each_installed,install_file)
	$(Q)$(INSTALL) -d '$(CONFIG_DIR)/conf.d'
	$(Q)[ -e '$(CONFIG_DIR)/xtraced.conf' ] || [ -L '$(CONFIG_DIR)/xtraced.conf' ] || \
		$(INSTALL) -m 644 $(or $(CONFIG_SAMPLE),/dev/null) '$(CONFIG_DIR)/xtraced.conf'

# A configuration that was edited stays, and so does the history.
uninstall:
	$(call each_installed,remove_file)
	$(Q)! cmp -s $(or $(CONFIG_SAMPLE),/dev/null) '$(CONFIG_DIR)/xtraced.conf' || \
		rm '$(CONFIG_DIR)/xtraced.conf'
	$(Q)rmdir '$(CONFIG_DIR)/conf.d' '$(CONFIG_DIR)' 2>/dev/null || true

install-module: module
	$(Q)$(INSTALL) -D -m 644 $(MODULE_DIR)/xtrace.ko '$(DESTDIR)$(moduledir)/xtrace.ko'
	$(if $(DESTDIR),,$(Q)depmod $(KERNEL_RELEASE))

uninstall-module:
	$(if $(KERNEL_RELEASE),,$(error no kernel headers in $(KDIR); set KDIR or KERNEL_RELEASE))
	$(Q)rm -f '$(DESTDIR)$(moduledir)/xtrace.ko'
	$(if $(DESTDIR),,$(Q)depmod $(KERNEL_RELEASE))
