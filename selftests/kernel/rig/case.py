# SPDX-License-Identifier: GPL-2.0
"""The @case decorator, and the daemon that the cases share."""
import atexit
import contextlib
import functools
import os
from typing import Any, Callable, Optional

from harness import Context, Need, Report, Skip, Tier, test
from harness.cases import Body
from harness.children import Child

from .machine import is_loaded, load, module_file, unload

TIMEOUT = 120


class Service:
    """Started at its first use, and again after a case has ended it."""

    def __init__(self) -> None:
        self._context: Optional[Context] = None
        self._daemon: Optional[Child] = None

    def get(self) -> tuple[Child, str]:
        """The daemon and its socket."""
        if not (self._context and self._daemon and self._daemon.is_running()):
            self.stop()
            self._context = Context()
            self._daemon = self._context.start_daemon()
        return self._daemon, str(self._context.socket)

    def log(self) -> str:
        return "\n".join(self._context.transcript()) if self._context else ""

    def stop(self) -> None:
        if self._context:
            self._context.close()
        self._context = self._daemon = None


SERVICE = Service()
atexit.register(SERVICE.stop)


class Rig:
    """What a case gets. All that it starts through this is undone, last first, when it ends."""

    def __init__(self, t: Context, undo: contextlib.ExitStack) -> None:
        self.t = t
        self.undo = undo
        self.is_tracing = False

    def daemon(self) -> Child:
        """Also leads the tool in self.t to it."""
        daemon, self.t.env["XTRACE_SOCKET"] = SERVICE.get()
        return daemon

    def stop_daemon(self) -> None:
        """With SIGKILL."""
        SERVICE.stop()
        self.is_tracing = False

    def load(self, name: str, parameters: str = "") -> None:
        """One of modules/. The case may unload it, and load it again."""
        if not module_file(name).exists():
            raise Skip(f"{name}.ko was not built; see modules/{name}/Kbuild for its compiler")
        self.undo.callback(lambda: unload(name) if is_loaded(name) else None)
        load(name, parameters)

    def enable(self, *arguments: object) -> str:
        self.daemon()
        self.is_tracing = True
        return self.t.ctl("enable", "--budget=off", *arguments)

    def disable(self) -> None:
        if self.is_tracing:
            self.t.ctl("disable", "--all")
        self.is_tracing = False

    def report(self, *arguments: object) -> Report:
        return self.t.report(*arguments)


def case(*, tier: Tier = Tier.CHECK, timeout: int = TIMEOUT, **axes: Any) -> Callable[[Body], Body]:
    """Register body(rig, **parameters), as the harness's @test does."""

    def register(body: Body) -> Body:
        @functools.wraps(body)
        def run(t: Context, **parameters: object) -> None:
            with contextlib.ExitStack() as undo:
                undo.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
                rig = Rig(t, undo)
                try:
                    body(rig, **parameters)
                    rig.disable()
                except BaseException as error:
                    error.add_note(SERVICE.log())
                    rig.stop_daemon()
                    raise

        run.__module__ = "kernel." + body.__module__.removeprefix("test_")
        return test(tier=tier, needs=[Need.KERNEL], timeout=timeout, **axes)(run)

    return register
