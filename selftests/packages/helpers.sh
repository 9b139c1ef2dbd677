# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154
# What the steps of ./prove are made of. Each ends its step when it fails.

readonly BUS=org.xtrace.Tracer1 OBJECT=/org/xtrace/Tracer1
readonly PATIENCE=120 ROUNDS=100

fail() {
	echo "failed: $*" >&2
	exit 1
}

equal() {
	[[ $1 == "$2" ]] || fail "$3: got '$1', expected '$2'"
}

differs() {
	[[ $1 != "$2" ]] || fail "$3 is still '$1'"
}

# says PATTERN COMMAND...: the command succeeds, and its output matches.
says() {
	local output

	output=$("${@:2}" 2>&1) || fail "${*:2}: $output"
	grep -qE -- "$1" <<<"$output" || fail "${*:2} does not say '$1': $output"
}

# refuses PATTERN COMMAND...: the command fails, and its output matches.
refuses() {
	local output

	output=$("${@:2}" 2>&1) && fail "${*:2} succeeded: $output"
	grep -qiE -- "$1" <<<"$output" || fail "${*:2} does not say '$1': $output"
}

eventually() {
	local deadline=$((SECONDS + PATIENCE)) output

	until output=$("$@" 2>&1); do
		((SECONDS < deadline)) || fail "waited in vain for $*: $output"
		sleep 0.5
	done
}

property() {
	systemctl show --value -p "$1" "${2:-xtraced}"
}

journal() {
	journalctl --sync
	journalctl -q --no-pager -o cat -u xtraced "$@"
}

call() {
	busctl --timeout "$PATIENCE" call "$BUS" "$OBJECT" "$BUS" "$@"
}

as_nobody() {
	setpriv --reuid nobody --regid nogroup --clear-groups "$@"
}

fetch() {
	/run/vm/busybox wget -qO- "http://127.0.0.1:$PORT$1"
}

# A new inode for each load.
module_instance() {
	stat -c %i /sys/module/xtrace
}

# The pipes stay open here, so that they outlast a restart of the target.
install_target() {
	cp "$XTRACE_BUILD/programs/clang/workers" /opt
	cp "$here/workers.service" /etc/systemd/system
	mkfifo /run/workers.{in,out}
	exec 3<>/run/workers.in 4<>/run/workers.out
	systemctl daemon-reload
}

answer() {
	local line

	read -r -t "$PATIENCE" -u 4 line || fail "the target does not answer"
	echo "$line"
}

ask() {
	echo "$*" >&3
	answer
}

restart_target() {
	systemctl restart workers
	equal "$(answer)" ready "the target's greeting"
}

# The session's sum, which precedes those of its functions.
calls() {
	xtracectl status "$1" --json | grep -oE '"calls": *[0-9]+' | sed -n '1s/.*: *//p'
}

sees_target() {
	local before

	before=$(calls "$1") && ask run 1 && (($(calls "$1") > before))
}

# measure SESSION LABEL: keeps the reports around some work, and the target's own counts of it.
measure() {
	xtracectl report "$1" --json >"$evidence/$2.before"
	ask run "$ROUNDS" >"$evidence/$2.own"
	xtracectl report "$1" --json >"$evidence/$2.after"
}

# Fails unless the target's code in memory is that of its file.
code_is_pristine() {
	local pid range offset start size

	pid=$(property MainPID workers)
	read -r range _ offset _ < <(grep -m 1 'r-xp.*/opt/workers' "/proc/$pid/maps")
	start=$((16#${range%-*})) size=$((16#${range#*-} - 16#${range%-*}))
	cmp -n "$size" -i "0:$((16#$offset))" <(dd if="/proc/$pid/mem" bs=4096 skip=$((start / 4096)) \
		count=$((size / 4096)) status=none) /opt/workers
}
