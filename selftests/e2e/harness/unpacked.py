# SPDX-License-Identifier: GPL-2.0
"""Debian packages that would start a service if they were installed, unpacked for one test."""
import os
import subprocess
import tempfile
from pathlib import Path

from .checks import check
from .context import Context
from .paths import BUILD

DOWNLOADS = BUILD / "downloads"


def download(package: str) -> Path:
    kept = DOWNLOADS / f"{package}.deb"
    if not kept.exists():
        DOWNLOADS.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=DOWNLOADS) as folder:
            result = subprocess.run(["apt-get", "-qq", "download", package], cwd=folder,
                                    capture_output=True, text=True, check=False)
            check(result.returncode == 0,
                  f"cannot download {package}; run apt-get update\n{result.stderr}")
            os.replace(next(Path(folder).glob("*.deb")), kept)
    return kept


def unpack(t: Context, *packages: str) -> Path:
    """Gives the root of their files, which any user can reach."""
    root = t.folder / "unpacked"
    for package in packages:
        t.output("dpkg-deb", "-x", download(package), root)
    return root


def systemd_tool(t: Context, name: str) -> list[object]:
    """The words that run one of systemd's programs."""
    root = unpack(t, "systemd", "libsystemd-shared")
    libraries = next(root.glob("usr/lib/*/systemd/libsystemd-shared-*.so")).parent
    return ["env", f"LD_LIBRARY_PATH={libraries}", root / "usr/bin" / name]
