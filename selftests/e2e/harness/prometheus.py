# SPDX-License-Identifier: GPL-2.0
"""Debian's Prometheus, and a client for xtraced's port."""
import fcntl
import http.client
import json
import os
import pwd
import re
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Mapping, Optional

from .checks import check, equal

LOOPBACK = "127.0.0.1"


def prometheus_program(name: str) -> Path:
    """The package would start a service, so it is unpacked into the cache and not installed."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("XTRACE_CACHE") or home / "xtrace").resolve()
    entry = cache / "prometheus"
    cache.mkdir(parents=True, exist_ok=True)
    with open(cache / "prometheus.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not entry.exists():
            with tempfile.TemporaryDirectory(dir=cache) as folder:
                user = f"APT::Sandbox::User={pwd.getpwuid(os.getuid()).pw_name}"
                fetched = subprocess.run(["apt-get", "-qq", "-o", user, "download", "prometheus"],
                                         cwd=folder, capture_output=True, text=True)
                check(fetched.returncode == 0,
                      f"cannot download prometheus; run apt-get update\n{fetched.stderr}")
                package, = Path(folder).glob("*.deb")
                subprocess.run(["dpkg-deb", "-x", package, f"{folder}/root"], check=True)
                Path(folder, "root/usr/bin").rename(entry)
    return entry / name


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


@dataclass(frozen=True)
class Answer:
    status: int
    headers: Mapping[str, str]
    body: bytes


def fetch(port: int, path: str, method: str = "GET", body: Optional[bytes] = None,
          headers: Optional[Mapping[str, str]] = None) -> Answer:
    connection = http.client.HTTPConnection(LOOPBACK, port)
    try:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return Answer(response.status, dict(response.getheaders()), response.read())
    finally:
        connection.close()


class Metrics:
    """One scrape, in which no series may occur twice."""

    def __init__(self, port: int) -> None:
        answer = fetch(port, "/metrics")
        equal(answer.status, 200, "status of a scrape")
        self.text = answer.body.decode()
        lines = [line.rpartition(" ") for line in self.text.split("\n")[:-1] if line[0] != "#"]
        self.series = {name: float(value) for name, _, value in lines}
        equal(len(self.series), len(lines), "distinct series")

    def by(self, label: str, family: str = "xtrace_function_calls_total") -> dict[str, float]:
        """The sums of a family by one label."""
        sums: dict[str, float] = {}
        for name, value in self.series.items():
            if name.startswith(family + "{"):
                key = json.loads(dict(re.findall(r'(\w+)=("(?:\\.|[^"\\])*")', name))[label])
                sums[key] = sums.get(key, 0) + value
        return sums
