# SPDX-License-Identifier: GPL-2.0
"""The live view, in a real terminal."""
import os
import re
import signal

from harness import Tier, check, contains, equal, program, refused, test, wait_until

# Runs the command, and then says how it ended and whether it left the terminal as it was.
WRAPPER = """trap : INT; before=$(stty -g)
sh -c 'echo $$ >"$0"; exec "$@"' "$0" "$@"; status=$?
[ "$before" = "$(stty -g)" ] && echo "restored, status $status"; read -r _"""
FUNCTIONS = ("-f", "handle", "-f", "parse_*", "--engine=direct")


class Terminal:
    def __init__(self, t):
        self.t, self.count = t, 0
        self.socket = t.folder / "tmux"
        t.wait_for_socket(t.spawn("tmux", "-u", "-f", "/dev/null", "-S", self.socket, "-D"),
                          self.socket)

    def tmux(self, *words):
        return self.t.output("tmux", "-u", "-S", self.socket, *words)

    def on(self, verb, *words):
        return self.tmux(verb, "-t", f"s{self.count}:", *words)

    def top(self, *arguments, env=(), verb="top"):
        self.count += 1
        self.tmux("new-session", "-d", "-s", f"s{self.count}", "-x", 100, "-y", 24, "sh", "-c",
                  WRAPPER, self.t.folder / "pid", "env", *env, self.t.tool, verb, *arguments)

    def sees(self, pattern, keys=()):
        if keys:
            self.on("send-keys", *keys)
        wait_until(lambda: re.search(pattern, self.on("capture-pane", "-p", "-J"), re.S))
        return self.on("capture-pane", "-p", "-J")

    def ends(self, status, keys=()):
        screen = self.sees(f"restored, status {status}", keys)
        equal(self.on("display", "-p", "#{alternate_on} #{cursor_flag}"), "0 1\n", "the modes")
        return screen


@test(tier=Tier.CHECK, guests=None)
def rates_keys_and_sizes(t):
    t.start_daemon()
    target = t.start_target(program("workers"))
    t.ctl("enable", "--name", "web", target.pid, *FUNCTIONS)
    term = Terminal(t)
    term.top("web")
    term.sees("No traced function has been called")
    target.ask("run 1000")
    term.sees(r"over the last .*\n +[1-9]\d* [^\n]* handle")
    term.sees(r"\n +0 +0 ns +0 ns +[1-9][^\n]* handle")
    contains(term.on("capture-pane", "-p", "-e"), r"\[36m")
    term.sees(r"Filter: BODY", ["/", "BODY"])
    check("handle" not in term.sees("drop the filter", ["Enter"]), "the filter lets all through")
    term.sees(r"caller handle.*parse_body", ["Enter"])
    term.sees(r"handle.*callee parse_body.*callee parse_header", ["n", "Up", "Enter"])
    term.sees("caller handle", ["Left"])
    term.sees(r"handle.*parse_body.*parse_header.*/ filter", ["Left", "Left"])
    term.sees("Any key closes", ["?"])
    term.sees("P99", ["x"])
    term.on("resize-window", "-x", 1, "-y", 1)
    term.on("resize-window", "-x", 12, "-y", 3)
    term.sees(r"^handle *\nparse_body *\nparse_header")
    term.on("resize-window", "-x", 120, "-y", 30)
    term.sees(r"MAX.*(\n[^\n]*){26}\nq quit")
    term.ends(0, ["q"])
    check(t.json("status", "web")["active"], "top disabled a session that is not its own")


@test(tier=Tier.CHECK, guests=None)
def every_way_out(t):
    daemon = t.start_daemon()
    target = t.start_target(program("workers"))
    refused(t.try_ctl("top", target.pid), cause="needs a terminal", remedy="report")
    term = Terminal(t)
    term.top()
    contains(term.ends(1), "session", "remedy")
    for way in ("q", "C-c", "SIGTERM", "SIGHUP", "hangup"):
        term.top(target.pid, *FUNCTIONS)
        term.sees("tracing, 0 of")
        check(t.json("status")["active"], "nothing is traced")
        if way == "hangup":
            term.on("kill-session")
            wait_until(lambda: not t.json("status")["active"])
        elif not way.startswith("SIG"):
            term.ends(0, [way])
        else:
            os.kill(int((t.folder / "pid").read_text()), signal.Signals[way])
            term.ends(0)
        check(not t.json("status")["active"], f"still traced after {way}")
    term.top(target.pid, *FUNCTIONS)
    term.sees("tracing")
    os.kill(daemon.pid, signal.SIGSTOP)
    try:
        term.sees("not answering")
        term.sees("Any key closes", ["?"])
        term.sees("Ctrl-C gives up", ["x", "q"])
        contains(term.ends(1, ["C-c"]), "gave up waiting")
    finally:
        os.kill(daemon.pid, signal.SIGCONT)
    t.ctl("disable", "--all")
    term.top(target.pid, *FUNCTIONS)
    term.sees("tracing")
    daemon.kill()
    contains(term.ends(1), "xtraced ended")


@test(tier=Tier.CHECK, guests=None)
def recording_with_odd_names(t):
    odd, recording = t.folder / "odd", t.folder / "recording"
    t.output("objcopy", "--redefine-sym", "parse_body=parse_\033[2J%s\n\udcff;\u65e5",
             "--redefine-sym", "parse_header=parse_ns::map<" + "pair<int, long>, " * 40 +
             "int>::find(int)", program("workers"), odd)
    t.run(t.tool, "record", "-o", recording, *FUNCTIONS, "--", odd, stdin="run 1000\n")
    report = t.json("report", "-i", recording)
    term = Terminal(t)
    term.top("-i", recording, env=["NO_COLOR=1"])
    screen = term.sees("not live.*Rates over the whole.*q quit")
    contains(screen, re.escape("parse_\\x1b[2J%s\\x0a\\xff;\u65e5"), r"parse_ns::map<~>::find")
    rate = int(re.findall(r"(\d+) [^\n]* handle", screen.split("FUNCTION")[1])[0])
    check(abs(rate - 3000e9 / report["duration_ns"]) <= 1, f"the rate is {rate}")
    check("[36m" not in term.on("capture-pane", "-p", "-e"), "colour despite NO_COLOR")
    term.ends(0, ["q"])
    term.top("-i", recording, "--no-pager", verb="report")
    contains(term.ends(0), r"parse_ns::map<~>::find", "A ~ in a name")
    contains(t.ctl("report", "-i", recording), r"long>, int>::find\(int\)")
