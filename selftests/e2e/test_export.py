# SPDX-License-Identifier: GPL-2.0
"""export: folded stacks, the flame graph and pprof, each read by the program it is meant for."""
import json
import os
import re
import sqlite3
from xml.etree import ElementTree

from harness import Tier, check, contains, equal, own, own_counts, program, refused, test

HOSTILE = b"</title><script>boom()</script>]]>\"'&;\n\x1b[2J\xff"
SHOWN = "</title><script>boom()</script>]]>\"'&;\\x0a\\x1b[2J\\xff"
SVG = "{http://www.w3.org/2000/svg}"
# Runs after the picture's own script, and leaves what it saw in the document.
USER = """<script><![CDATA[
const all = [...document.querySelectorAll('#frames > svg')], box = document.querySelector('input');
const leaf = all.find(e => e.firstChild.textContent.includes('boom'));
const width = () => parseFloat(leaf.getAttribute('width')), seen = {before: width()};
leaf.dispatchEvent(new Event('click'));
seen.zoomed = width();
seen.label = leaf.lastChild.textContent.length;
dispatchEvent(new KeyboardEvent('keydown', {key: 'Escape'}));
seen.after = width();
box.value = 'boom';
box.dispatchEvent(new Event('input'));
seen.matched = parseFloat(document.getElementById('matched').textContent.split(':')[1]);
document.getElementById('detail').textContent = 'SEEN' + JSON.stringify(seen);
]]></script></svg>"""


def hostile_recording(t):
    """Gives a recording in which 'chore' has a hostile name, and the program's own count."""
    path = t.folder / "run"
    stdout = t.ctl("record", "--budget=off", "-o", path, *own("family"))
    with sqlite3.connect(path) as database:
        database.execute("UPDATE functions SET name = CAST(? AS TEXT) WHERE name = 'chore'",
                         (HOSTILE,))
    return path, own_counts(stdout)["chore"]


def folded(t, path, *options):
    lines = t.ctl("export", "--format=folded", "-i", path, *options).splitlines()
    return [(stack.split(";"), int(value)) for stack, value in (x.rsplit(" ", 1) for x in lines)]


@test(guests=None)
def text_formats(t):
    path, calls = hostile_recording(t)
    leaf = SHOWN.replace(";", "\\x3b")
    equal(sum(n for stack, n in folded(t, path, "--value=calls") if stack[-1] == leaf), calls,
          "calls")
    total = sum(f["self_ns"] for f in t.json("report", "-i", path)["functions"])
    equal(sum(n for _, n in folded(t, path)), total, "folded time")
    picture = ElementTree.fromstring(t.ctl("export", "--format=svg", "-i", path))
    equal(len(list(picture.iter(SVG + "script"))), 1, "scripts")
    equal(int(picture.findall(f"{SVG}g/{SVG}svg")[0].attrib["data-w"]), total, "drawn time")
    check(any(str(e.text).startswith(SHOWN + "\n") for e in picture.iter(SVG + "title")), "the name")


@test(guests=None)
def live_session(t):
    t.start_daemon()
    target = t.start_target(program("roams"))
    t.enable("direct", f"{target.pid}/step")
    refused(t.try_ctl("export", "--format=svg"), cause="no traced function was called",
            remedy="work")
    calls = own_counts(target.ask("run 30"))["step"]
    equal(t.ctl("export", "--format=folded", "--value=calls"), f"step {calls}\n", "the stacks")


@test(guests=None)
def refusals_keep_the_file(t):
    path, out = t.folder / "run", t.folder / "out"
    t.ctl("record", "--budget=off", "--count", "-o", path, *own("family"))
    out.write_text("older")
    for options, cause in (("svg", "counting"), ("folded", "counting"), ("pprof", "counting"),
                           ("png", "not a format"), ("svg --value=bytes", "not a value"),
                           ("pprof --value=calls", "does not take")):
        refused(t.try_ctl("export", "-i", path, "-o", out, "--format", *options.split()),
                cause=cause, remedy="--count|--format|--value")
    equal(out.read_text(), "older", "the file")


@test(guests=None, tier=Tier.CHECK)
def pprof_reads_the_same_totals(t):
    path, calls = hostile_recording(t)
    out = t.folder / "out"
    t.ctl("export", "--format=pprof", "-i", path, "-o", out)
    total = sum(n for _, n in folded(t, path))
    contains(t.output("go", "tool", "pprof", "-top", "-unit=ns", out), f"of {total}ns total",
             "^Type: wall", "^Build ID: [0-9a-f]+$", "^Time: ")
    contains(t.output("go", "tool", "pprof", "-top", "-sample_index=calls", out),
             f"^ *{calls} .* {re.escape(SHOWN)}$")


@test(guests=None, tier=Tier.CHECK)
def flame_graph_in_a_browser(t):
    path, calls = hostile_recording(t)
    with sqlite3.connect(path) as database:
        database.execute("INSERT INTO nodes SELECT profile, max(id) + 1, NULL, NULL, "
                         "3 * sum(calls), 1, 0, 0 FROM nodes")
    share = 100 * calls / sum(n for _, n in folded(t, path, "--value=calls"))
    page = t.folder / "flame.svg"
    picture = t.ctl("export", "--format=svg", "--value=calls", "-i", path)
    page.write_text(picture.rstrip().removesuffix("</svg>") + USER)
    document = t.output("chromium", "--headless", "--disable-gpu", "--disable-quic",
                        "--no-first-run", "--disable-background-networking", "--disable-sync",
                        "--disable-component-update", f"--user-data-dir={t.folder}/browser",
                        *(["--no-sandbox"] if os.geteuid() == 0 else []), "--dump-dom",
                        page.as_uri())
    seen = json.loads(re.findall(r"SEEN(\{.*?\})", document)[0])
    equal((seen["zoomed"], seen["label"]), (100, len(SHOWN)), "the zoomed frame")
    check(seen["before"] < 50 and abs(seen["after"] - seen["before"]) < 0.01, f"widths {seen}")
    check(abs(seen["matched"] - share) < 0.1, f"{seen} should match {share}%")
