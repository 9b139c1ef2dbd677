# SPDX-License-Identifier: GPL-2.0
"""xtrace.ko by itself, over netlink. The probes sit in the C library of the test's own process."""
import ctypes
import fcntl
import os
import struct
from contextlib import contextmanager
from errno import EBADF, EINVAL, ENOENT, EPERM, EPROTONOSUPPORT, ERANGE, ESRCH
from pathlib import Path

from harness import Need, check, contains, equal, test
from harness.netlink import (Attr, Client, Cmd, Level, Probe, Site, array, attribute, u8, u32, u64)

IN_GUEST = [Need.MODULE, Need.GUEST]
NUMBER = 5
EFFECT_ADD = 1
CLONE_NEWUSER = 0x10000000
SYS_PERF_EVENT_OPEN = {"x86_64": 298}
PERF_TYPE_TRACEPOINT, PERF_ATTR_SIZE, PERF_EVENT_IOC_SET_FILTER = 2, 64, 0x40082406
LIBC = ctypes.CDLL(None)


def locate(name):
    """The address of a function of the C library, the library's path, and the offset in it."""
    address = ctypes.cast(getattr(LIBC, name), ctypes.c_void_p).value or 0
    for line in Path("/proc/self/maps").read_text().splitlines():
        span, _, offset, *_, path = line.split()
        start, end = (int(bound, 16) for bound in span.split("-"))
        if start <= address < end:
            return address, path, address - start + int(offset, 16)
    raise LookupError(name)


class Traced:
    def __init__(self, name, pid):
        self.address, path, self.offset = locate(name)
        self.file = os.open(path, os.O_RDONLY)
        self.pidfd = os.pidfd_open(pid)
        self.client = Client()
        made = self.client.call(Cmd.SET_NEW, u32(Attr.PIDFD, self.pidfd))
        self.set = u32(Attr.SET, made.value(Attr.SET, "I"))
        self.client_id = made.value(Attr.CLIENT, "I")
        self.site = u64(Site.OFFSET, self.offset) + u8(Site.EFFECT, EFFECT_ADD)

    def request(self, *probes):
        return Cmd.ARM, self.set, u32(Attr.FILE, self.file), array(Attr.PROBES, *probes)

    def arm(self, level, *sites):
        answer = self.client.call(*self.request(probe(NUMBER, level, *sites)))
        equal((answer.errno, answer.reason), (0, ""), "answer")
        equal(answer.value(Attr.RESULTS, "i"), 0, "result")

    def calls(self):
        answer = self.client.call(Cmd.COUNT, self.set, u32(Attr.NUMBERS, NUMBER))
        return answer.value(Attr.COUNTS, "Q")

    def is_patched(self):
        return ctypes.string_at(self.address, 1) != os.pread(self.file, 1, self.offset)


@contextmanager
def tracing(name="getppid", pid=None):
    traced = Traced(name, pid or os.getpid())
    try:
        yield traced
    finally:
        traced.client.socket.close()
        os.close(traced.file)
        os.close(traced.pidfd)


def probe(number, level, *sites):
    head = u32(Probe.NUMBER, number) + u8(Probe.LEVEL, level)
    return head + array(Probe.SITES, *sites) if sites else head


def call_getppid(times):
    for _ in range(times):
        os.getppid()


def fork(body):
    """The child exits with 0 if @body returns something true."""
    pid = os.fork()
    if pid == 0:
        try:
            os._exit(0 if body() else 1)
        finally:
            os._exit(2)
    return pid


def succeeds(pid):
    return os.waitpid(pid, 0)[1] == 0


@test(needs=IN_GUEST)
def probes_end_with_their_socket(t):
    with tracing() as first, tracing() as second:
        first.arm(Level.COUNT, first.site)
        call_getppid(3)
        second.arm(Level.TIME, second.site)
        call_getppid(4)
        equal((first.calls(), second.calls()), (7, 4), "calls")
        equal(second.client.call(Cmd.SET_DEL, first.set).errno, ENOENT, "deleting another's set")
        first.client.socket.close()
        call_getppid(1)
        equal(second.calls(), 5, "calls after the other client has gone")
        check(second.is_patched(), "no breakpoint")
        second.client.socket.close()
        check(not second.is_patched(), "the breakpoint outlives its clients")


def count_records(traced):
    """A perf event that counts this thread's records, behind the filter that a daemon uses."""
    tracepoint = traced.client.call(Cmd.INFO).value(Attr.TRACEPOINT, "I")
    attr = struct.pack("IIQ", PERF_TYPE_TRACEPOINT, PERF_ATTR_SIZE, tracepoint)
    fd = LIBC.syscall(SYS_PERF_EVENT_OPEN[os.uname().machine], attr.ljust(PERF_ATTR_SIZE, b"\0"),
                      0, -1, -1, ctypes.c_ulong(0))
    fcntl.ioctl(fd, PERF_EVENT_IOC_SET_FILTER, b"client == %d\0" % traced.client_id)
    return open(fd, "rb", buffering=0)


@test(needs=IN_GUEST)
def clients_see_only_their_records(t):
    with tracing() as first, tracing() as second:
        with count_records(first) as of_first, count_records(second) as of_second:
            first.arm(Level.TIME, first.site)
            second.arm(Level.COUNT, second.site)
            call_getppid(3)
            second.arm(Level.TIME)
            call_getppid(4)
            equal(struct.unpack("QQ", of_first.read(8) + of_second.read(8)), (7, 4), "records")
        equal(second.calls(), 7, "calls")


@test(needs=IN_GUEST)
def forked_child_sheds_its_breakpoint(t):
    def child():
        call_getppid(2)
        return not traced.is_patched()

    with tracing() as traced:
        traced.arm(Level.COUNT, traced.site)
        check(succeeds(fork(child)), "the child keeps the breakpoint")
        call_getppid(1)
        equal(traced.calls(), 1, "calls")


@test(needs=IN_GUEST)
def vfork_child_counts_as_its_parent(t):
    with tracing("execve") as traced:
        traced.arm(Level.COUNT, traced.site)
        check(succeeds(os.posix_spawn("/bin/true", ["true"], os.environ)), "the child failed")
        equal(traced.calls(), 1, "calls")


@test(needs=IN_GUEST)
def nothing_counts_after_exec(t):
    def child():
        os.read(gate, 1)
        call_getppid(3)
        os.execv("/bin/sh", ["sh", "-c", "test $PPID -gt 0"])

    gate, opener = os.pipe()
    pid = fork(child)
    with tracing(pid=pid) as traced:
        traced.arm(Level.COUNT, traced.site)
        check(not traced.is_patched(), "a breakpoint in another process")
        os.write(opener, b"!")
        check(succeeds(pid), "the child failed")
        equal(traced.calls(), 3, "calls")
        gone = traced.client.call(Cmd.SET_NEW, u32(Attr.PIDFD, traced.pidfd))
        equal(gone.errno, ESRCH, "attaching to a process that has exited")
    os.close(gate)
    os.close(opener)


def bad_requests(traced):
    site, own = traced.site, traced.set
    good = probe(NUMBER, Level.COUNT, site)
    pidfd = u32(Attr.PIDFD, traced.pidfd)

    def after_good(item):
        return traced.request(good, item)

    def with_sites(*sites):
        return after_good(probe(NUMBER + 1, Level.TIME, *sites))

    return {
        "attribute for INFO": (EINVAL, (Cmd.INFO, own)),
        "no pidfd": (EINVAL, (Cmd.SET_NEW,)),
        "two pidfds": (EINVAL, (Cmd.SET_NEW, pidfd, pidfd)),
        "file as pidfd": (EBADF, (Cmd.SET_NEW, u32(Attr.PIDFD, traced.file))),
        "closed pidfd": (EBADF, (Cmd.SET_NEW, u32(Attr.PIDFD, 1 << 30))),
        "no set": (EINVAL, (Cmd.SET_DEL,)),
        "unknown set": (ENOENT, (Cmd.SET_DEL, u32(Attr.SET, 0))),
        "oversized set": (EINVAL, (Cmd.SET_DEL, u64(Attr.SET, 1))),
        "unknown attribute": (EINVAL, (Cmd.SET_DEL, own, u32(99, 0))),
        "no numbers": (EINVAL, (Cmd.COUNT, own)),
        "ragged numbers": (EINVAL, (Cmd.COUNT, own, attribute(Attr.NUMBERS, bytes(5)))),
        "too many numbers": (ERANGE, (Cmd.COUNT, own, attribute(Attr.NUMBERS, bytes(4 * 2049)))),
        "counting a large number": (ERANGE, (Cmd.COUNT, own, u32(Attr.NUMBERS, 1 << 18))),
        "no probes": (EINVAL, (Cmd.ARM, own)),
        "empty probes": (EINVAL, traced.request()),
        "too many probes": (ERANGE, traced.request(*(probe(n, Level.OFF) for n in range(2049)))),
        "no file": (EINVAL, (Cmd.ARM, own, array(Attr.PROBES, good))),
        "pidfd as file": (EBADF, (Cmd.ARM, own, u32(Attr.FILE, traced.pidfd),
                                  array(Attr.PROBES, good))),
        "repeated number": (EINVAL, after_good(good)),
        "large number": (ERANGE, after_good(probe(1 << 18, Level.COUNT, site))),
        "no level": (EINVAL, after_good(u32(Probe.NUMBER, NUMBER + 1))),
        "unknown level": (ERANGE, after_good(probe(NUMBER + 1, 4, site))),
        "sites when off": (EINVAL, after_good(probe(NUMBER + 1, Level.OFF, site))),
        "no sites": (EINVAL, with_sites()),
        "too many sites": (ERANGE, with_sites(*[site] * 1025)),
        "no offset": (EINVAL, with_sites(u8(Site.CODE, 0))),
        "two offsets": (EINVAL, with_sites(site + u64(Site.OFFSET, 0))),
        "offset past the file": (ERANGE, with_sites(u64(Site.OFFSET, 1 << 63))),
        "unknown base": (ERANGE, with_sites(site + u8(Site.BASE, 2))),
        "unknown condition": (ERANGE, with_sites(site + u8(Site.CONDITION, 17))),
        "return probe past the prologue": (EINVAL, after_good(
            probe(NUMBER + 1, Level.RETURN, site + u32(Site.SP_OFFSET, 8))
            + u8(Probe.RETURN_CODE, 1))),
    }


@test(needs=IN_GUEST)
def bad_requests_change_nothing(t):
    with tracing() as traced:
        for name, (errno, request) in bad_requests(traced).items():
            answer = traced.client.call(*request)
            equal(answer.errno, errno, f"{name} ({answer.reason})")
            check(answer.reason, f"{name}: no reason")
            check(not traced.is_patched(), f"{name}: a breakpoint was set")
        answer = traced.client.call(Cmd.SET_DEL, traced.set, version=1)
        equal(answer.errno, EPROTONOSUPPORT, "another version")
        contains(answer.reason, "version 2")
        traced.arm(Level.COUNT, traced.site)
        call_getppid(2)
        equal(traced.calls(), 2, "calls")


@test(needs=IN_GUEST, user=["nobody", "in_user_namespace"])
def every_command_needs_privilege(t, user):
    def child():
        if user == "nobody":
            os.setuid(65534)
        elif LIBC.unshare(CLONE_NEWUSER):
            return False
        answers = [Client().call(command) for command in Cmd]
        return all(each.errno == EPERM and "CAP_SYS_ADMIN" in each.reason for each in answers)

    check(succeeds(fork(child)), "a command was not refused for its privilege")


@test(needs=IN_GUEST)
def full_batch(t):
    numbers = range(2048)
    with tracing() as traced:
        for half in numbers[:1024], numbers[1024:]:
            probes = [probe(number, Level.COUNT, traced.site) for number in half]
            answer = traced.client.call(*traced.request(*probes))
            equal(answer.attributes[Attr.RESULTS], bytes(4 * len(half)), "results")
        call_getppid(3)
        off = traced.client.call(*traced.request(*(probe(n, Level.OFF) for n in numbers)))
        equal(off.errno, 0, "lowering")
        check(not traced.is_patched(), "the breakpoint stays")
        answer = traced.client.call(Cmd.COUNT, traced.set,
                                    attribute(Attr.NUMBERS, struct.pack("2048I", *numbers)))
        equal(set(struct.unpack("2048Q", answer.attributes[Attr.COUNTS])), {3}, "counts")


@test(needs=IN_GUEST)
def unloads_once_its_clients_have_gone(t):
    with tracing() as traced:
        traced.arm(Level.TIME, traced.site)
        call_getppid(1)
        contains(t.run("rmmod", "xtrace").stderr, "in use")
    t.output("rmmod", "xtrace")
    try:
        check(not Path("/sys/module/xtrace").exists(), "the module is still there")
        call_getppid(1)
    finally:
        t.output("modprobe", "xtrace")
    with tracing() as traced:
        traced.arm(Level.COUNT, traced.site)
        call_getppid(2)
        equal(traced.calls(), 2, "calls after loading again")
