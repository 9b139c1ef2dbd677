# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154
# The disk of the systemd guest: a Debian root from this machine's apt sources, and a kernel's headers.

# Raise it when the contents of a disk change. A change of the packages is noticed.
readonly DISK_LAYOUT=1
readonly DISK_SIZE=3G
readonly ROOT_SUITE=bookworm
readonly ROOT_PACKAGES=(
	systemd systemd-sysv dbus polkitd kmod dkms gcc make
	# The guest has no network, so it needs the libraries of the programs beforehand.
	libbpf1 libdw1 libelf1 libinih1 libjson-c5 libmicrohttpd12 libmnl0 libncursesw6 libprotobuf-c1
	libsqlite3-0 libzydis4.0
)

debian_sources() {
	# shellcheck disable=SC2016  # The dollars are apt's.
	apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' \
		'Created-By: Packages' 'Origin: Debian' 'Component: main' | grep " $ROOT_SUITE" | sort -u
}

bootstrap_root() {
	local archive=$1 sources proxies

	need mmdebstrap mmdebstrap
	mapfile -t sources < <(debian_sources)
	((${#sources[@]})) || die "apt knows no source of Debian $ROOT_SUITE; run apt-get update"
	mapfile -t proxies < <(apt-config dump | sed -nE 's/^Acquire::https?::Proxy.*/--aptopt=&/Ip')
	say "building a Debian root with systemd"
	# shellcheck disable=SC2016  # The hook's dollar is its own.
	mmdebstrap --quiet --variant=apt --format=tar --architectures="$arch" \
		--include="${ROOT_PACKAGES[*]}" "${proxies[@]}" \
		--customize-hook='rm -f "$1"/etc/apt/apt.conf.d/99mmdebstrap' \
		"$ROOT_SUITE" - "${sources[@]}" >"$archive.new" </dev/null ||
		die "mmdebstrap failed; it needs root, or subordinate ids and the package uidmap"
	mv "$archive.new" "$archive"
}

# The kernel's own modules stay out: depmod would read them all whenever DKMS runs it.
gather_kernel() {
	local tree=$1 modules=$1/usr/lib/modules/$kernel_release

	unpack_headers "$tree" "$kernel_version" in-guest
	rm -rf "${tree:?}/lib"
	mkdir -p "$modules"
	cp "$kernel_modules"/modules.builtin{,.modinfo} "$modules"
	touch "$modules/modules.order"
	ln -sfn "/usr/src/linux-headers-$kernel_release" "$modules/build"
	ln -s usr/lib "$tree/lib"
	depmod -b "$tree" "$kernel_release"
	rm "$tree/lib"
}

make_disk() {
	local archive=$1 entry=$2 new=$2.new

	need fakeroot fakeroot
	need mke2fs e2fsprogs
	say "making a disk for Linux $kernel_release"
	rm -rf "$new"
	gather_kernel "$new/root"
	# shellcheck disable=SC2016  # The dollars are the inner shell's.
	fakeroot sh -ec 'tar -xpf "$1" -C "$2/root" --numeric-owner
		mke2fs -q -t ext4 -b 4096 -O ^has_journal,^metadata_csum -d "$2/root" "$2/disk" "$3"' \
		sh "$archive" "$new" "$DISK_SIZE" >/dev/null || die "cannot make the disk in $new"
	rm -rf "$new/root"
	pack_initramfs "$kernel_entry" "${DISK_MODULES[@]}" >"$new/initramfs.cpio"
	[[ -z $foreign ]] || (first_boot "$new")
	mv "$new" "$entry"
}

# Follows kernel_prepare(). Sets disk, and changes kernel_initramfs to one that can mount it.
systemd_prepare() {
	local name archive entry lock

	name=root-$arch-$(cksum <<<"$ROOT_SUITE ${ROOT_PACKAGES[*]}" | cut -d' ' -f1)
	archive=$cache/$name.tar
	entry=$kernel_entry/$name-$DISK_LAYOUT

	exec {lock}>"$archive.lock"
	flock "$lock"
	[[ -d $entry || -z $foreign ]] || refresh_lists
	if [[ ! -f $archive ]]; then
		if [[ $foreign ]]; then bootstrap_foreign_root "$archive"; else bootstrap_root "$archive"; fi
	fi
	[[ -d $entry ]] || make_disk "$archive" "$entry"
	exec {lock}>&-

	disk=$entry/disk
	kernel_initramfs=$entry/initramfs.cpio
}
