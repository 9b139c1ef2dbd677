# SPDX-License-Identifier: GPL-2.0
"""xtrace.ko by itself, over netlink. The probes sit in the C library of the test's own process."""
import ctypes
import fcntl
import os
import struct
from errno import ENOENT, ESRCH
from pathlib import Path

from harness import Need, check, contains, equal, test
from harness.children import fork, succeeds
from harness.netlink import Attr, Cmd, Level, attribute, probe, u32
from harness.traced import LIBC, tracing

IN_GUEST = [Need.MODULE, Need.GUEST]
SYS_PERF_EVENT_OPEN = {"x86_64": 298, "aarch64": 241}
PERF_TYPE_TRACEPOINT, PERF_ATTR_SIZE, PERF_EVENT_IOC_SET_FILTER = 2, 64, 0x40082406


def call_getppid(times):
    for _ in range(times):
        os.getppid()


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
