# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2034,SC2154
# The systemd guest's root for another processor, whose programs cannot run here. This machine
# unpacks the packages and writes dpkg's records, and a first boot runs the packages' scripts.

readonly FIRST_BOOT_SECONDS=900
# Scripts are slow under emulation, so only these run theirs. The rest count as installed.
readonly CONFIGURED_PACKAGES=(
	base-files libc-bin mawk gcc kmod systemd dbus-system-bus-common dbus-daemon dbus
	sgml-base xml-core polkitd dkms
)

# What "dpkg --unpack" does, less the script before it and the records that only upgrades need.
unpack_and_record() {
	local root=$1 package=$2 records=$1/var/lib/dpkg control=$2.control state=installed name file

	dpkg-deb -e "$package" "$control"
	name=$(sed -n 's/^Package: //p' "$control/control")
	[[ " ${CONFIGURED_PACKAGES[*]} " == *" $name "* ]] && state=unpacked
	grep -qx 'Multi-Arch: same' "$control/control" && name+=:$arch
	{ grep . "$control/control" && printf 'Status: install ok %s\n\n' "$state"; } >>"$records/status"
	rm "$control/control"
	dpkg-deb --fsys-tarfile "$package" | tar -xvp -C "$root" --keep-directory-symlink \
		--no-same-owner --quoting-style=literal --exclude=./usr/share/{doc,info,locale,man}/* |
		sed -E 's|^\./$|/.|; s|^\./|/|; s|/$||' >"$control/list"
	if [[ -f $control/triggers ]]; then
		sed -nE "s|^interest(-await)? +(/.*)|\2 $name|p; s|^interest-noawait +(/.*)|\1 $name/noawait|p" \
			"$control/triggers" >>"$records/triggers/File"
	fi
	for file in "$control"/*; do
		mv "$file" "$records/info/$name.${file##*/}"
	done
}

bootstrap_foreign_root() (
	local archive=$1 work=$1.work root=$1.work/root packages package

	say "unpacking a Debian root with systemd for $arch"
	mapfile -t packages < <(with_dependencies '?essential' mawk usr-is-merged "${ROOT_PACKAGES[@]}")
	((${#packages[@]})) || die "apt cannot find the packages for $arch; is this Debian 12?"
	umask 022
	rm -rf "$work"
	mkdir -p "$root"/{usr/{bin,sbin,lib},var/lib/dpkg/{info,triggers}}
	ln -s usr/{bin,sbin,lib} "$root"
	echo 1 >"$root/var/lib/dpkg/info/format"
	(cd "$work" && guest_apt get -qq download "${packages[@]}") >&2 ||
		die "cannot download the packages for $arch"
	for package in "$work"/*.deb; do
		unpack_and_record "$root" "$package"
	done
	cp "$root/usr/share/base-passwd/passwd.master" "$root/etc/passwd"
	cp "$root/usr/share/base-passwd/group.master" "$root/etc/group"
	ln -s mawk "$root/usr/bin/awk"
	tar -cf "$archive.new" -C "$root" --owner=0 --group=0 --numeric-owner .
	rm -rf "$work"
	mv "$archive.new" "$archive"
)

# Boots the disk in a folder with ./first-boot as process 1, and keeps what that writes. It sets
# a trap, so call it in a subshell.
first_boot() {
	local disk=$1/disk disk_mode=cache=unsafe timeout=$FIRST_BOOT_SECONDS icount='' parallel=''

	say "configuring the disk's packages in a first boot"
	scratch=$(mktemp -d -t xtrace-vm.XXXXXX)
	trap clean_up EXIT
	mkdir "$scratch/initramfs"
	cp "$here/first-boot" "$scratch/initramfs/init"
	cat "$1/initramfs.cpio" <(archive "$scratch/initramfs") >"$scratch/initramfs.cpio"
	if ! qemu_run || ! grep -aq '^first-boot: done' "$scratch/console"; then
		fail_run "$EXIT_BROKEN" "the first boot has not configured the packages"
	fi
}
