# SPDX-License-Identifier: GPL-2.0
"""What a test needs. Documentation/testing.rst shows how to write one."""
from .cases import (BUILDS, COMPILERS, ENGINES, GUARDED_BUILDS, HOST_ENGINES, PLAIN_BUILDS,
                    TRAP_ENGINES, Need, Tier, test)
from .checks import Skip, check, contains, equal, equal_counts, refused, wait_until
from .children import changed_code_bytes, mappings, thread_states
from .context import Context
from .paths import BUILD, CHECKOUT, DUK, DUK_FUNCTIONS, MACHINE, counted, own, program, script
from .report import Oracle, Report, own_counts

__all__ = [
    "BUILD", "CHECKOUT", "COMPILERS", "DUK", "ENGINES", "TRAP_ENGINES", "Context", "Need",
    "Oracle", "Report", "Tier", "changed_code_bytes", "check", "contains", "equal",
    "equal_counts", "mappings", "own_counts", "program", "refused", "script", "test",
    "thread_states", "wait_until", "BUILDS", "DUK_FUNCTIONS", "HOST_ENGINES", "PLAIN_BUILDS",
    "counted", "own", "Skip", "MACHINE", "GUARDED_BUILDS",
]
