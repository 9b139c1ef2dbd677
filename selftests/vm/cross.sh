# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# The tools of a cross-build, under the names of the native ones. Make puts their folder first in
# PATH, so that each rule is written once and none can build for the wrong processor.

# write_tool NAME COMMAND...: a script that adds its arguments to COMMAND.
write_tool() {
	local file=$tools/$1

	printf '#!/bin/sh\nexec %s"$@"\n' "$(quote "${@:2}")" >"$file.$$"
	chmod +x "$file.$$"
	mv -f "$file.$$" "$file"
}

# Clang's own headers are this machine's, and its runtimes are the root's.
write_clang() {
	local name=$1 clang own resources=$tools/resources/$1

	clang=$(command -v "$name") || return 0
	own=$("$clang" -print-resource-dir)
	mkdir -p "$resources"
	ln -sfn "$own/include" "$resources/include"
	ln -sfn "$root$own/lib" "$resources/lib"
	write_tool "$name" "$clang" --target="$triplet" -resource-dir="$resources" \
		-Qunused-arguments "${@:2}"
}

write_tools() {
	local triplet=$machine-linux-gnu libraries flags own name

	need "$triplet-gcc" "gcc-$triplet"
	libraries=$root/usr/lib/$triplet
	flags=(--sysroot="$root" "-Wl,-rpath-link,$libraries")
	mkdir -p "$tools"
	# The cross-compiler would prefer a C library of its own, which is older than the guest's.
	own=(-B"$libraries" -nostdinc -isystem "$("$triplet-gcc" -print-file-name=include)"
		-isystem "$root/usr/include/$triplet" -isystem "$root/usr/include")
	write_tool cc "$triplet-gcc" "${flags[@]}" "${own[@]}"
	write_tool gcc "$triplet-gcc" "${flags[@]}" "${own[@]}" -B"$tools/resources"
	write_tool g++ "$triplet-g++" "${flags[@]}" -isystem "$root/usr/include/c++/12" \
		-isystem "$root/usr/include/$triplet/c++/12" "${own[@]}" -B"$tools/resources"
	for name in clang clang-{13,14,19}; do
		write_clang "$name" "${flags[@]}"
	done
	if command -v ld.lld >/dev/null; then
		ln -sfn "$(command -v ld.lld)" "$tools/resources/ld.lld"
	fi
	for name in ar nm objcopy objdump strip; do
		write_tool "$name" "$triplet-$name"
	done
	write_tool pkg-config env PKG_CONFIG_SYSROOT_DIR="$root" PKG_CONFIG_PATH= \
		PKG_CONFIG_LIBDIR="$libraries/pkgconfig:$root/usr/share/pkgconfig" pkgconf
	write_tool rustc /usr/bin/rustc --target "$machine-unknown-linux-gnu" --sysroot "$root/usr" \
		-Clinker="$tools/gcc"
	write_tool go env GOARCH="$arch" "$(command -v go || echo /usr/bin/go)"
	write_tool emulate "qemu-$machine" -cpu max,pauth-impdef=on -L "$root"
	# Valgrind's launcher would execute the tool, which only the emulator can.
	write_tool valgrind env VALGRIND_LAUNCHER="$root/usr/bin/valgrind.bin" \
		VALGRIND_LIB="$root/usr/libexec/valgrind" "$tools/emulate" \
		"$root/usr/libexec/valgrind/callgrind-$arch-linux"
}

# Follows root_prepare(). Sets tools, and links the root into the build folder.
cross_prepare() {
	local lock

	tools=$build/tools
	PATH=${PATH//"$tools:"/}
	exec {lock}>"$build/tools.lock"
	flock "$lock"
	if [[ $(readlink "$build/root") != "$root" || ! $tools/valgrind -nt $here/cross.sh ]]; then
		write_tools
		ln -sfn "$root" "$build/root"
	fi
	exec {lock}>&-
}
