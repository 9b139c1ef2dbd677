# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# The virtual machine: its devices, and its channels to files in $scratch.

readonly KERNEL_ARGUMENTS=(
	loglevel=5 printk.time=1 oops=panic panic=-1
	# An emulated processor on a busy host would look stuck.
	nowatchdog
	# These cost boot time, or make every emulated trap slow.
	mitigations=off cryptomgr.notests init_on_alloc=0 audit=0
	# A program at a new address is translated anew, which doubles the cost of starting it.
	norandmaps
	# Booting is quicker on one processor, so the second starts afterwards.
	maxcpus=1
)
readonly AMD64_ARGUMENTS=(
	console=ttyS0 reboot=triple pci=noacpi lpj=10000000 noreplace-smp
	# An emulated processor on a busy host fails these checks of its clocks.
	no_timer_check tsc=reliable
)
# A kernel at a random address would isolate its page tables, which makes every trap slow.
readonly ARM64_ARGUMENTS=(console=ttyAMA0 nokaslr)

qemu_pid=''

add_share() {
	local tag=$1 path=${2//,/,,} options=security_model=none,multidevs=remap${3:+,$3}

	qemu+=(-virtfs "local,mount_tag=$tag,path=$path,$options")
}

# The guest sees port NUMBER as /dev/vport*pNUMBER.
add_port() {
	local number=$1 name=$2

	qemu+=(-chardev "file,id=$name,path=${scratch//,/,,}/$name"
		-device "virtserialport,chardev=$name,nr=$number")
}

# Without ACPI a guest cannot measure its cycle counter, which is the host's.
counter_khz() {
	[[ $icount ]] && echo 1000000 && return
	awk 'tolower($1) == "bogomips" { printf "%d", $3 * 500; exit }' /proc/cpuinfo
}

describe_amd64() {
	need qemu-system-x86_64 qemu-system-x86
	arguments+=" ${AMD64_ARGUMENTS[*]}"
	[[ $debug ]] && arguments+=" tsc_early_khz=$(counter_khz)"
	# The table that stands in for ACPI lists one processor of each socket.
	qemu+=(-machine 'pc,smm=off' -smp "$processors,sockets=$processors")
	# Without ERMS the guest copies words, not bytes. A guest has been seen to die of garbage in
	# its flags right after an emulated cmpxchg16b.
	model=max,la57=off,erms=off,cx16=off
}

describe_arm64() {
	need qemu-system-aarch64 qemu-system-arm
	arguments+=" ${ARM64_ARGUMENTS[*]}"
	qemu+=(-machine "virt,acpi=off${kvm:+,gic-version=host}" -smp "$processors")
	# It has BTI and pointer authentication, the latter with a cipher that is quick to emulate.
	model=max,pauth-impdef=on,sve-max-vq=2,sme=off
}

describe_machine() {
	local processors=2 memory=2G threads=single arguments=${KERNEL_ARGUMENTS[*]} model

	[[ $icount ]] && processors=1
	[[ $parallel ]] && threads=multi
	[[ $debug ]] && memory=3G
	qemu=("qemu-system-$machine" -nodefaults -no-user-config -no-reboot -display none -nic none
		-m "$memory" -serial "file:$scratch/console"
		-kernel "$kernel_image" -initrd "$scratch/initramfs.cpio")
	"describe_$arch"
	qemu+=(-append "$arguments")
	if [[ $kvm ]]; then
		qemu+=(-accel kvm -cpu host)
	else
		# With a thread per processor, QEMU 7.2 can keep a stale translation of code that the other
		# has rewritten. Uprobes then step the wrong instruction, and ftrace hits a dead int3.
		qemu+=(-accel "tcg,thread=$threads" -cpu "$model")
	fi
	[[ $icount ]] && qemu+=(-icount shift=0)
	qemu+=(-device 'virtio-serial-pci,max_ports=4,ioeventfd=off')
	add_port 1 stdout
	add_port 2 stderr
	add_port 3 verdict
	[[ $systemd$foreign ]] &&
		qemu+=(-drive "file=${disk//,/,,},format=raw,if=virtio,${disk_mode:-snapshot=on}")
	[[ $systemd ]] || add_share host / readonly=on
	add_share checkout "$checkout"
	[[ $build == "$checkout"/* ]] || add_share build "$build"
}

# Returns the status of timeout(1), once all of the command's output has been passed on.
qemu_run() {
	local status=0 out err

	describe_machine
	touch "$scratch"/{console,verdict}
	mkfifo "$scratch"/{stdout,stderr}
	cat "$scratch/stdout" &
	cat "$scratch/stderr" >&2 &
	# Held open so that the readers end even if QEMU never opens its side.
	exec {out}>"$scratch/stdout" {err}>"$scratch/stderr"
	timeout --foreground -k 5 "$timeout" "${qemu[@]}" </dev/null >>"$scratch/qemu" 2>&1 &
	qemu_pid=$!
	wait "$qemu_pid" || status=$?
	qemu_pid=''
	exec {out}>&- {err}>&-
	wait
	((status == 0)) || cat "$scratch/qemu" >>"$scratch/console"
	return "$status"
}

qemu_stop() {
	[[ -z $qemu_pid ]] || kill "$qemu_pid" 2>/dev/null || true
}
