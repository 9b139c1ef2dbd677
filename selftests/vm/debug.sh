# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154
# Builds a small kernel with KASAN, lockdep and kmemleak from Debian's source, into the cache.

debug_make() {
	make -s -C "$entry/source" O="$entry/objects" -j"$(nproc)" "$@" >&2 ||
		die "the debug kernel does not build"
}

# The cached objects stay, so after a change of debug.config only what it affects is built again.
debug_build() {
	local series=$1 tarball=/usr/src/linux-source-$1.tar.xz dropped

	say "building Linux $series with its checkers; the first time takes a quarter of an hour"
	if [[ ! -d $entry/source ]]; then
		mkdir -p "$entry/source.new"
		tar -C "$entry/source.new" --strip-components=1 -xf "$tarball"
		mv "$entry/source.new" "$entry/source"
	fi
	debug_make KCONFIG_ALLCONFIG="$here/debug.config" allnoconfig
	dropped=$(grep ^CONFIG_ "$here/debug.config" | grep -vxFf "$entry/objects/.config") || true
	[[ -z $dropped ]] || die "Linux $series does not take these options:" "$dropped"
	debug_make vmlinux modules
	debug_make INSTALL_MOD_PATH="$entry" modules_install
	cp "$here/debug.config" "$entry/built.config"
}

# Sets the kernel_* variables, as kernel_prepare does.
debug_prepare() {
	local version entry lock

	open_cache
	version=$(package_version "linux-source-$1") || true
	[[ $version ]] || die "linux-source-$1 is missing; run selftests/setup debug"
	entry=$cache/debug-$1_$version
	mkdir -p "$entry"

	exec {lock}>"$entry.lock"
	flock "$lock"
	cmp -s "$here/debug.config" "$entry/built.config" || debug_build "$1"
	kernel_release=$(<"$entry/objects/include/config/kernel.release")
	kernel_initramfs=$entry/initramfs.cpio
	if [[ ! $kernel_initramfs -nt $entry/built.config ]]; then
		pack_initramfs "$entry" >"$kernel_initramfs.new"
		mv "$kernel_initramfs.new" "$kernel_initramfs"
	fi
	exec {lock}>&-

	kernel_headers=$entry/objects
	kernel_image=$entry/objects/vmlinux
	kernel_modules=$entry/lib/modules/$kernel_release
}
