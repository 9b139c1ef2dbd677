# SPDX-License-Identifier: GPL-2.0
"""A kernel that forbids things: doctor and enable name the cause. Each case spoils a guest."""
import os
import re

from harness import BUILD, CHECKOUT, Need, Tier, contains, test

# What doctor and enable must both say after each step; None if all must work.
CAUSES: dict[str, dict[str, str | None]] = {
    "loaded": {"kptr_restrict": "kptr_restrict", "integrity": None,
               "confidentiality": "lockdown is at confidentiality"},
    "unloaded": {"integrity": "lockdown admits only signed", "sig_enforce": "sig_enforce",
                 "modules_disabled": "modules_disabled"},
}


def boot(t, *arguments):
    t.env.update({name: value for name, value in os.environ.items()
                  if name in ("HOME", "XDG_CACHE_HOME", "XTRACE_CACHE")}, BUILD=str(BUILD))
    return t.output(CHECKOUT / "selftests/vm/run", "--no-build", *arguments)


@test(tier=Tier.FULL, needs=[Need.HOST], guests=None, timeout=600, kernel=["6.1", "6.12"])
def module_patches_without_ptrace(t, kernel):
    output = boot(t, f"--kernel={kernel}", "--", "selftests/kernel/without-ptrace")
    contains(output, "^ok 1 [^#\n]*$", "^ok 2 [^#\n]*$")


@test(tier=Tier.FULL, needs=[Need.HOST], guests=None, timeout=600, state=CAUSES)
def names_the_cause(t, state):
    output = boot(t, "--", "selftests/e2e/restricted-kernel", state)
    steps: dict[str, str] = dict(
        re.findall(r"^=== (\w+)\n(.*?)(?=^===|\Z)", output, re.MULTILINE | re.DOTALL))
    contains(steps["ftrace_enabled"], "^kernel: does not work: .*ftrace_enabled is 0")
    for step, cause in CAUSES[state].items():
        if cause:
            contains(steps[step], f"^kernel: does not work: .*{cause}", f"^enable: .*{cause}",
                     "^enable: +remedy: ")
        else:
            contains(steps[step], "^kernel: works")
