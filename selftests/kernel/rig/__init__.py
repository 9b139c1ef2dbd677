# SPDX-License-Identifier: GPL-2.0
"""What a test of the kernel side needs, beyond the harness of selftests/e2e."""
from .case import Rig, case
from .machine import TRACEFS, hooks, is_loaded, load, module_file, unload

__all__ = ["TRACEFS", "Rig", "case", "hooks", "is_loaded", "load", "module_file", "unload"]
