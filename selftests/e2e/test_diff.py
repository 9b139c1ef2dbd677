# SPDX-License-Identifier: GPL-2.0
"""report --callers and diff, against a program's own counts."""
import re
from xml.etree import ElementTree

from harness import check, contains, equal, own_counts, program, refused, test

OWN = "*leaf*", "[lm][ei][fd][td]*", "*right"
HOSTILE = "<script>\"';\x1b[2J\nright"


def record(t, name, path, *options, calls=(5, 2)):
    recording = t.folder / name
    patterns = [f"--function={glob}" for glob in OWN]
    said = t.ctl("record", "-o", recording, *patterns, *options, "--", path, *calls)
    return recording, own_counts(said)


def renamed(t, **names):
    path = t.folder / "renamed"
    t.output("objcopy", *(f"--redefine-sym={old}={new}" for old, new in names.items()),
             program("routes"), path)
    return path


@test(guests=None)
def callers_have_their_share_of_the_calls(t):
    path = renamed(t, leaf="_ZN2ns4leafEv.isra.0")
    recording, said = record(t, "a", path)
    report = t.report("-i", recording, "--callers", "ns::leaf")
    leaf = "ns::leaf() [clone .isra.0]"
    equal(report.paths(), {leaf: said["leaf"], f"{leaf};middle": said["middle"],
                           f"{leaf};middle;left": said["left"],
                           f"{leaf};middle;right": said["right"],
                           f"{leaf};right": said["leaf"] - said["middle"]}, "paths")
    report = t.report("-i", recording, "--callers", "mid*")
    for field in "calls", "total_ns", "self_ns":
        top, *callers = [node[field] for node in report.data["nodes"]]
        equal((top, sum(callers)), (report["middle"][field],) * 2, field)
    contains(t.ctl("report", "-i", recording, "--callers", "middle"), r"\b7 .*  middle\n",
             r"\b5 .*    left\n")
    refused(t.try_ctl("report", "-i", recording, "--callers", "nothing*"),
            cause="no traced function matches", remedy="--top all")
    refused(t.try_ctl("report", "-i", recording, "--callers", "x", "--tree"),
            cause="does not go with", remedy="only one")
    recording, _ = record(t, "b", path, calls=(1, 0))
    contains(t.ctl("report", "-i", recording, "--callers", "right"), "has no call of 'right'")


@test(guests=None)
def callers_of_a_live_session(t):
    t.start_daemon()
    target = t.start_target(program("roams"))
    t.enable("direct", f"{target.pid}/step")
    said = own_counts(target.ask("run 30"))
    equal(t.report("--callers", "step").paths(), {"step": said["step"]}, "paths")


@test(guests=None)
def rows_match_by_name(t):
    rust = "_ZN3app4leaf17h{}E"
    old, before = record(t, "a", renamed(t, leaf=rust.format("0123456789abcdef")))
    path = renamed(t, leaf=rust.format("fedcba9876543210"), middle="left.part.0", right=HOSTILE)
    new, after = record(t, "b", path, calls=(40, 1))
    rows = t.json("diff", old, new, "--sort", "calls")["functions"]
    hostile = "<script>\"';\\x1b[2J\\x0aright"
    equal([(row["name"], row.get("before", {}).get("calls"), row.get("after", {}).get("calls"),
            row.get("only")) for row in rows],
          [("left", before["left"], after["left"] + after["middle"], None),
           ("app::leaf", before["leaf"], after["leaf"], None),
           ("middle", before["middle"], None, "before"),
           ("right", before["right"], None, "before"),
           (hostile, None, after["right"], "after")], "rows")
    tree = t.report("-i", new, "--tree")
    clone_elsewhere = t.report("-i", new, "--callers", "left.part.0", "--sort", "calls")
    equal(rows[0]["after"]["total_ns"],
          tree["left"]["total_ns"] + clone_elsewhere.data["nodes"][-1]["total_ns"],
          "the total of a function with the clone that it calls")
    changes = [abs(row.get("after", {}).get("total_ns", 0) -
                   row.get("before", {}).get("total_ns", 0))
               for row in t.json("diff", old, new)["functions"]]
    equal(changes, sorted(changes, reverse=True), "order")
    table = t.ctl("diff", old, new)
    contains(table, r"\b5 +81 +\+76 .* m +left\n", r"\b7 +- +-7 .* A +middle\n",
             " B +" + re.escape(hostile))
    check("\x1b" not in table, "a name reached the terminal")
    contains(t.ctl("diff", old, new, "--top", "1"), "Showing 1 of 5")


@test(guests=None)
def the_picture_shows_what_grew(t):
    old, _ = record(t, "a", renamed(t, middle="middle.isra.0"), calls=(300, 0))
    new, _ = record(t, "b", renamed(t, right=HOSTILE), calls=(300, 300))

    def tips(svg):
        return [title.text for title in ElementTree.fromstring(svg).iterfind(".//{*}title")]

    t.ctl("diff", old, new, "--format", "svg", "-o", t.folder / "change.svg")
    drawn = tips((t.folder / "change.svg").read_text())
    contains("\n".join(drawn), r"<script>.*right\n.*, self \+")
    equal(len(drawn), 1 + len(t.report("-i", new, "--tree").paths()), "frames")
    was, now = (t.report("-i", path)["left"]["self_ns"] for path in (old, new))
    for pair, grew in ((old, new), now > was), ((new, old), was > now):
        left, = (tip for tip in tips(t.ctl("diff", *pair, "--format", "svg"))
                 if tip.startswith("left\n"))
        equal("self +" in left, grew, "whether left grew")
    check(not any("self" in tip for tip in tips(t.ctl("diff", new, new, "--format", "svg"))),
          "a recording differs from itself")


@test(guests=None)
def what_cannot_be_compared(t):
    timed, _ = record(t, "a", program("routes"))
    counted, _ = record(t, "b", program("routes"), "--count")
    table = t.ctl("diff", timed, counted)
    contains(table, "Only calls are compared")
    check("TOTAL" not in table, "times were compared with none")
    picture = t.folder / "change.svg"
    refused(t.try_ctl("diff", counted, timed, "--format", "svg", "-o", picture),
            cause="first recording has no call tree", remedy="--count")
    check(not picture.exists(), "a failure left a file")
    refused(t.try_ctl("diff", timed, timed, "--value", "calls"), cause="not take", remedy="--help")
    refused(t.try_ctl("diff", timed), cause="two recordings", remedy="earlier")
    refused(t.try_ctl("diff", "web@-2h..soon", "web@-1h.."), cause="not a time", remedy="-2h")
    refused(t.try_ctl("diff", timed, program("routes")), cause="routes: ", remedy="")
    refused(t.try_ctl("diff", timed, timed, "--sort", "p99"), cause="percentiles", remedy="self")
    refused(t.try_ctl("diff", timed, timed, "--format", "png"), cause="not a format", remedy="svg")
