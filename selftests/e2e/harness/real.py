# SPDX-License-Identifier: GPL-2.0
"""Deterministic workloads for Debian's own programs."""
import os
from dataclasses import dataclass
from typing import Sequence

from .paths import BUILD, CHECKOUT

LICENCES = "/usr/share/common-licenses"

PYTHON = """
import json, re
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
words = re.findall(r"[a-z]+", "the quick brown fox jumps over the lazy dog " * 20)
try: json.loads("{")
except ValueError as error: print(error)
print(fib(12), json.dumps({word: words.count(word) for word in sorted(words)}), 3 ** 200 / 7)
"""

SQL = """
CREATE TABLE t (id INTEGER PRIMARY KEY, name TEXT, value REAL);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200)
    INSERT INTO t SELECT i, printf('name%d', i % 17), i * 1.5 FROM n;
CREATE INDEX by_name ON t (name);
UPDATE t SET value = -value WHERE name LIKE '%3';
SELECT name, sum(value), json_group_array(id), rank() OVER (ORDER BY sum(value))
    FROM t GROUP BY name;
"""


@dataclass(frozen=True)
class RealProgram:
    name: str
    arguments: Sequence[str]
    libraries: Sequence[str] = ()
    status: int = 0

    @property
    def argv(self) -> list[str]:
        return [f"/usr/bin/{self.name}", *self.arguments]

    @property
    def objects(self) -> list[str]:
        """The files whose functions are compared."""
        return [os.path.realpath(path) for path in (self.argv[0], *self.libraries)]


STEADY = ["/usr/bin/env", f"LD_PRELOAD={BUILD / 'steady.so'}"]

REAL_PROGRAMS = {program.name: program for program in (
    RealProgram("python3.11", ["-SsB", "-c", PYTHON]),
    RealProgram("git", ["diff", "--no-index", "--patience", "--stat", "--word-diff", "-p",
                        f"{LICENCES}/GPL-2", f"{LICENCES}/LGPL-2.1"], status=1),
    RealProgram("sqlite3", ["-batch", "-init", "/dev/null", ":memory:", SQL],
                [f"/usr/lib/{os.uname().machine}-linux-gnu/libsqlite3.so.0"]),
    # Without -j it reads the machine's control groups, which differ in a guest.
    RealProgram("ninja", ["-j1", "-f", str(CHECKOUT / "selftests/real/rules.ninja"),
                          "-t", "commands"]),
    RealProgram("rg", ["-j1", "--no-mmap", "-n", "-i", r"warrant(y|ies)\s+\w+",
                       f"{LICENCES}/GPL-2"]),
    RealProgram("hexyl", ["--length=512", f"{LICENCES}/GPL-2"]),
)}
