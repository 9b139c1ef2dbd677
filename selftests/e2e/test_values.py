# SPDX-License-Identifier: GPL-2.0
"""Most frequent values and histograms, as report shows them."""
import sqlite3

from harness import check, contains, equal, own_counts, program, test


def record(t, *options):
    t.ctl("record", "--budget=off", "--engine", "direct", "-o", "out", "-f", "judge", "-f", "idle",
          *options, "--", program("frequent"))


def refused(t, pattern, *arguments):
    result = t.try_ctl("report", "-i", "out", *arguments)
    check(result.status != 0 and not result.stdout, f"{arguments} was not refused")
    contains(result.stderr, pattern)


@test(guests=None)
def most_frequent_values(t):
    record(t, "--arg", "judge=1,2", "--ret", "judge")
    first, second, result = t.report("-i", "out")["judge"]["captures"]
    equal([(each["capture"], each["calls"], each["exact"]) for each in (first, second, result)],
          [("arg1", 200, True), ("arg2", 200, False), ("ret", 200, True)], "captures")
    equal([(item["value"], item["calls"]) for item in first["values"]],
          [("0xffffffffffffffff", 150), ("0x0", 50)], "first arguments")
    equal([(item["int32"], item["calls"]) for item in result["values"]], [(-1, 150), (7, 50)],
          "results")
    contains(t.ctl("report", "-i", "out"), "^arg1 of judge, seen in 200 of 200 calls: 2 values$",
             r"150 +75\.0% +0xf{16} +-1 +-1$", "over 64 values", r"\+ means at least")


@test(guests=None)
def histogram_merges_processes(t):
    record(t)
    (judge,) = t.report("-i", "out", "--histogram", "*").functions
    for ranges in judge["buckets"], judge["bars"]:
        equal(sum(each["calls"] for each in ranges), 200, "calls")
        check(ranges[0]["low_ns"] <= judge["min_ns"] <= ranges[0]["high_ns"], "the least")
        check(ranges[-1]["low_ns"] <= judge["max_ns"] <= ranges[-1]["high_ns"], "the greatest")
    contains(t.ctl("report", "-i", "out", "--histogram", "j*"), "^judge: 200 of 200 calls timed",
             "^min .* p99.9 .* max ", "#{36}", r"100\.00%")
    refused(t, "no traced function matches 'nothing'", "--histogram", "nothing")
    refused(t, "no function that matches 'idle' has been called", "--histogram", "idle")
    refused(t, "does not go with", "--histogram", "judge", "--tree")

    database = sqlite3.connect(t.folder / "out")
    database.execute("UPDATE functions SET name = ? WHERE name = 'judge'", ("a\x1b[2J\n%s",))
    database.commit()
    database.close()
    contains(t.ctl("report", "-i", "out", "--histogram", "a*"), r"^a\\x1b\[2J\\x0a%s: 200 of")

    record(t, "--count")
    refused(t, "counted, not timed", "--histogram", "judge")


@test(guests=None)
def live_over_two_processes(t):
    t.start_daemon()
    targets = [t.start_target(program("roams")) for _ in range(2)]
    t.enable("direct", "--arg", "step", *(f"{target.pid}/step" for target in targets))
    calls = sum(own_counts(target.ask("run 20"))["step"] for target in targets)
    step = t.report("--histogram", "step")["step"]
    equal(sum(bar["calls"] for bar in step["bars"]), calls, "calls in the histogram")
    equal(step["captures"][0]["values"],
          [{"value": "0x0", "int32": 0, "calls": calls, "doubt": 0}], "arguments")


@test(guests=None)
def says_what_is_not_captured(t):
    """A call to mcount follows the prologue, where the arguments may be gone."""
    _, report = t.record("direct", "-f", "judge", "--arg", "judge", "--",
                         program("frequent", "gcc-pg"))
    contains("\n".join(report.data["notes"]), "the arguments of judge cannot be captured")
    check("captures" not in report["judge"], "there are values")


@test(guests=None)
def no_return_address_to_read(t):
    _, report = t.record("direct", "-f", "fiber", "-f", "leaf", "--call-sites", "--",
                         program("bare_stack", "gcc-O2"))
    equal((report["fiber"]["calls"], report["leaf"]["calls"]), (1, 2), "calls")
