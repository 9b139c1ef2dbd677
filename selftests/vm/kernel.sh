# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154
# Fetches a Debian kernel into the cache, which checkouts share. Nothing is installed.

# Raise it when the contents of a cache entry change.
readonly CACHE_LAYOUT=1
readonly BOOT_MODULES=(virtio_pci virtio_console 9pnet_virtio 9p overlay)
readonly DISK_MODULES=(virtio_blk crc32c_generic ext4)

archive() {
	(cd "$1" && find . | cpio --quiet -o -H newc -R 0:0)
}

# guest_apt get|cache ARGUMENT...: apt for the guest's processor. If that is not this machine's,
# apt keeps its lists in the cache, and believes that nothing is installed.
guest_apt() {
	local options=(-o APT::Sandbox::User="$(id -un)") state=$cache/apt-$arch

	[[ $foreign ]] && options+=(-o APT::Architecture="$arch" -o APT::Architectures="$arch"
		-o Dir::State="$state" -o Dir::State::lists="$state/lists" -o Dir::State::status=/dev/null
		-o Dir::Cache="$state" -o Dir::Cache::pkgcache=pkgcache.bin -o Acquire::Languages=none)
	"apt-$1" "${options[@]}" "${@:2}"
}

# Before a download for another processor, since the archive drops old versions.
refresh_lists() {
	local state=$cache/apt-$arch lock

	mkdir -p "$state"/{lists,archives}/partial
	exec {lock}>"$state/update.lock"
	flock "$lock"
	if [[ -z $(find "$state" -maxdepth 1 -name updated -mmin -60) ]]; then
		guest_apt get -qq update >&2 || say "some package lists for $arch are out of date"
		guest_apt cache gencaches >/dev/null
		touch "$state/updated"
	fi
	exec {lock}>&-
}

package_version() {
	dpkg-query -W -f '${db:Status-Status} ${Version}\n' "$1" 2>/dev/null |
		sed -n 's/^installed //p'
}

# Prints "RELEASE VERSION": that of the newest installed headers while their image can still be
# had, and otherwise that of the archive's current kernel.
choose_release() {
	local series=$1 flavour=$arch meta release version

	# Pages of 16 KiB show whether anything assumes their size.
	[[ $arch-$series == arm64-6.12 ]] && flavour=arm64-16k
	meta=linux-headers-$series-$flavour
	release=$(compgen -G "/usr/src/linux-headers-$series.*-$flavour" |
		grep -vE -- '-(cloud|rt)-' | sort -V | tail -n 1) || true
	release=${release#/usr/src/linux-headers-}
	version=$(package_version "linux-headers-$release") || true
	if [[ $version ]] && { [[ -d $cache/${release}_$version ]] ||
		[[ $(apt-cache show "linux-image-$release=$version" 2>/dev/null) ]]; }; then
		echo "$release $version"
		return
	fi
	[[ $series == 6.1 ]] && meta=linux-headers-$flavour
	guest_apt cache show --no-all-versions "$meta" 2>/dev/null |
		sed -nE 's/^Depends: linux-headers-([^ ]+) \(= ([^)]+)\).*/\1 \2/p'
}

unpack_packages() {
	local into=$1 package

	shift
	mkdir -p "$into"
	(cd "$into" && guest_apt get -qq download "$@") >&2 ||
		die "cannot download $*; run apt-get update"
	for package in "$into"/*.deb; do
		dpkg-deb -x "$package" "$into"
		rm "$package"
	done
}

# QEMU boots the ELF image directly, which spares the emulated processor the decompression.
unpack_image() {
	local image=$1 setup_sectors offset size unpack=xz

	[[ $arch == arm64 ]] && cat "$image" && return
	setup_sectors=$(od -An -tu1 -j $((0x1f1)) -N1 "$image")
	read -r offset size < <(od -An -tu4 -j $((0x248)) -N8 "$image")
	offset=$(((setup_sectors + 1) * 512 + offset))
	[[ $(od -An -tx4 -j "$offset" -N4 "$image") == *fd2fb528 ]] && unpack=zstd
	# The payload's last four bytes hold its unpacked size.
	dd if="$image" iflag=skip_bytes,count_bytes skip="$offset" count=$((size - 4)) bs=1M \
		status=none | "$unpack" -dc
}

copy_busybox() {
	if [[ $foreign ]]; then
		unpack_packages "$1.package" busybox-static
		mv "$1.package/bin/busybox" "$1"
		rm -r "$1.package"
		return
	fi
	need busybox busybox-static
	ldd "$(command -v busybox)" &>/dev/null && die "busybox is not static; install busybox-static"
	cp "$(command -v busybox)" "$1"
}

# Busybox, and the modules that reach the host and any others named, numbered in loading order.
pack_initramfs() {
	local root=$1 tree=$1/initramfs number=10 file

	need cpio cpio
	mkdir -p "$tree"/{bin,modules}
	copy_busybox "$tree/bin/busybox"
	while read -r file; do
		if [[ $file == *.xz ]]; then xz -dc "$file"; else cat "$file"; fi \
			>"$tree/modules/$((number++)).ko"
	done < <(modprobe -C /dev/null -d "$root" -S "$kernel_release" -a --show-depends \
		"${BOOT_MODULES[@]}" "${@:2}" | sed -nE 's/^insmod (.*[^ ]) *$/\1/p' | awk '!seen[$0]++')
	archive "$tree"
	rm -r "$tree"
}

fetch_image() {
	local entry=$1 version=$2 new=$1.new

	need depmod kmod
	need xz xz-utils
	need zstd zstd
	say "fetching Linux $kernel_release"
	rm -rf "$new"
	unpack_packages "$new" "linux-image-$kernel_release=$version"
	[[ -d $new/lib ]] || ln -s usr/lib "$new/lib"
	depmod -b "$new" "$kernel_release"
	unpack_image "$new/boot/vmlinuz-$kernel_release" >"$new/vmlinux"
	pack_initramfs "$new" ${foreign:+"${DISK_MODULES[@]}"} >"$new/initramfs.cpio"
	mv "$new" "$entry"
}

unpack_headers() {
	local into=$1 version=$2 compiles_in_guest=${3-} package=linux-headers-$kernel_release parts

	mapfile -t parts < <(guest_apt cache show "$package=$version" | grep '^Depends:' |
		grep -oE 'linux-(kbuild-[^ ,]+|headers-[^ ,]+-common)' | sort -u)
	unpack_packages "$into" "$package=$version"
	# The rest suits any processor, or holds programs that run where the modules are compiled.
	foreign=${compiles_in_guest:+$foreign} unpack_packages "$into" "${parts[@]}"
}

fetch_headers() {
	local into=$1 version=$2 package=linux-headers-$kernel_release

	say "fetching the headers of Linux $kernel_release"
	rm -rf "$into.new"
	unpack_headers "$into.new" "$version"
	sed -i "s|/usr/src/|$into/usr/src/|" "$into.new/usr/src/$package/Makefile"
	mv "$into.new" "$into"
}

open_cache() {
	cache=${XTRACE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/xtrace}/kernels-$CACHE_LAYOUT
	mkdir -p "$cache" || die "cannot make the cache; set XTRACE_CACHE to a writable folder"
	cache=$(realpath "$cache")
}

# Sets the kernel_* variables. The image and the headers are of one package version.
kernel_prepare() {
	local version entry lock

	open_cache
	[[ -z $foreign || -d $cache/$(choose_release "$1" | tr ' ' _)/headers ]] || refresh_lists
	read -r kernel_release version < <(choose_release "$1") ||
		die "apt knows no Linux $1; run apt-get update on Debian 12, with its security suite"
	entry=$cache/${kernel_release}_$version
	kernel_headers=/usr/src/linux-headers-$kernel_release

	exec {lock}>"$entry.lock"
	flock "$lock"
	[[ -d $entry ]] || fetch_image "$entry" "$version"
	if [[ $(package_version "linux-headers-$kernel_release") != "$version" ]]; then
		[[ -d $entry/headers ]] || fetch_headers "$entry/headers" "$version"
		kernel_headers=$entry/headers$kernel_headers
	fi
	exec {lock}>&-

	kernel_entry=$entry
	kernel_version=$version
	kernel_image=$entry/vmlinux
	kernel_initramfs=$entry/initramfs.cpio
	kernel_modules=$entry/lib/modules/$kernel_release
}
