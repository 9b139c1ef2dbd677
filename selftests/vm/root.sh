# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154
# A Debian root for another processor: what a cross-build links with, and what its guest runs on.
# The packages are only unpacked, so making it runs none of their programs and needs no privilege.

# Raise it when the contents of a root change. A change of the packages is noticed.
readonly FOREIGN_LAYOUT=1
readonly FOREIGN_PACKAGES=(
	libbpf-dev libc6-dev libcmocka-dev libdw-dev libelf-dev libiberty-dev libinih-dev
	libjson-c-dev liblzma-dev libmicrohttpd-dev libmnl-dev libncurses-dev libprotobuf-c-dev
	libsmartcols-dev libsqlite3-dev libstdc++-12-dev libsystemd-dev libzydis-dev zlib1g-dev
	libclang-rt-14-dev libclang-rt-19-dev
	base-files base-passwd bash binutils bsdutils busybox-static coreutils dash dbus-bin dbus-daemon
	dbus-session-bus-common dbus-system-bus-common diffutils e2fsprogs findutils grep gzip iproute2
	kmod libc-bin make mawk mount ncurses-base procps python3 sed tar tmux util-linux xz-utils
	hexyl ninja-build ripgrep sqlite3 valgrind libevent-2.1-7 libsasl2-2
)
# These come without what they depend on: Perl, LLVM and the like, which the tests do not reach.
readonly FOREIGN_LEAVES=(git libclang-common-13-dev libstd-rust-web-dev memcached)
# Only the build reads these.
readonly NOT_ON_DISK=('*.a' '*.rlib' '*.rmeta' ./usr/include)

with_dependencies() {
	guest_apt get install -s --no-install-recommends "$@" | awk '$1 == "Inst" { print $2 }'
}

unpack_root() {
	local root=$1 packages package

	mapfile -t packages < <(with_dependencies "${FOREIGN_PACKAGES[@]}")
	((${#packages[@]})) || die "apt cannot find the packages for $arch; is this Debian 12?"
	mkdir -p "$root"/{packages,usr/{bin,sbin,lib}}
	ln -s usr/{bin,sbin,lib} "$root"
	(cd "$root/packages" && guest_apt get -qq download "${packages[@]}" "${FOREIGN_LEAVES[@]}") >&2 ||
		die "cannot download the packages for $arch"
	for package in "$root"/packages/*.deb; do
		dpkg-deb --fsys-tarfile "$package" | tar -x -C "$root" --keep-directory-symlink \
			--no-same-owner --exclude=./usr/share/{doc,info,locale,man}
	done
	rm -r "$root/packages"
}

# What the packages' own scripts would have done.
configure_root() {
	local root=$1 link

	while read -r link; do
		ln -sfnr "$root$(readlink "$link")" "$link"
	done < <(find "$root" -type l -lname '/*')
	ln -s mawk "$root/usr/bin/awk"
	cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
	cp "$root/usr/share/base-passwd/group.master" "$root/etc/group"
	cp "$root/usr/share/libc-bin/nsswitch.conf" "$root/etc"
	echo 'messagebus:*:100:101::/nonexistent:/usr/sbin/nologin' >>"$root/etc/passwd"
	echo 'messagebus:*:101:' >>"$root/etc/group"
	echo '127.0.0.1 localhost' >"$root/etc/hosts"
	echo 0123456789abcdef0123456789abcdef >"$root/etc/machine-id"
	ln -s ../proc/self/mounts "$root/etc/mtab"
	rm -rf "$root/var/run"
	ln -s ../run "$root/var/run"
	chmod 1777 "$root"/{tmp,var/tmp}
	# Bytecode is the same on every processor, and an emulated one is slow to make it.
	/usr/bin/python3.11 -m compileall -q -j 0 -s "$root" -p / "$root/usr/lib/python3.11" >&2
}

make_root_disk() {
	local root=$1 disk=$2 tree=$2.tree

	need mke2fs e2fsprogs
	cp -al "$root" "$tree"
	(cd "$tree" && for pattern in "${NOT_ON_DISK[@]}"; do
		find . -path "$pattern" -prune -exec rm -r {} +
	done)
	mke2fs -q -t ext4 -b 4096 -O ^has_journal,^metadata_csum -E root_owner=0:0 -d "$tree" \
		"$disk" 2G >/dev/null || die "cannot make the disk $disk"
	rm -rf "$tree"
}

# Sets root, a folder, and disk, an image of it.
root_prepare() {
	local sum entry lock

	open_cache
	sum=$(cksum <<<"$FOREIGN_LAYOUT ${FOREIGN_PACKAGES[*]} ${FOREIGN_LEAVES[*]}")
	entry=$cache/foreign-$arch-${sum%% *}
	root=$entry/root
	disk=$entry/disk

	exec {lock}>"$entry.lock"
	flock "$lock"
	if [[ ! -d $entry ]]; then
		need /usr/bin/python3.11 python3.11
		say "fetching a Debian root for $arch"
		refresh_lists
		rm -rf "$entry.new"
		umask 022
		unpack_root "$entry.new/root"
		configure_root "$entry.new/root"
		make_root_disk "$entry.new/root" "$entry.new/disk"
		mv "$entry.new" "$entry"
	fi
	exec {lock}>&-
}

# Sets library_packages: a folder with the packages of the libraries that debian/control builds
# with, each unpacked with its control files, which tell dpkg-shlibdeps what to depend on.
libraries_prepare() {
	local wanted packages package sum lock

	open_cache
	mapfile -t wanted < <(sed -nE 's/^ ([^ ]+-dev),$/\1/p' "$checkout/debian/control")
	sum=$(cksum <<<"${wanted[*]}")
	library_packages=$cache/libraries-$arch-${sum%% *}

	exec {lock}>"$library_packages.lock"
	flock "$lock"
	if [[ ! -d $library_packages ]]; then
		refresh_lists
		mapfile -t packages < <(with_dependencies "${wanted[@]}" | grep -E '^z?lib' | grep -v -- -dev)
		rm -rf "$library_packages.new"
		mkdir "$library_packages.new"
		(cd "$library_packages.new" && guest_apt get -qq download "${packages[@]}") >&2 ||
			die "cannot download the libraries for $arch"
		for package in "$library_packages.new"/*.deb; do
			dpkg-deb -R "$package" "${package%_*_*}"
			rm "$package"
		done
		mv "$library_packages.new" "$library_packages"
	fi
	exec {lock}>&-
}
