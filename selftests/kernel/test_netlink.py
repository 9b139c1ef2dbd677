# SPDX-License-Identifier: GPL-2.0
"""Bad requests get an error with a reason, and change nothing."""
import os
import select
import struct
from errno import (EACCES, EBADF, EBUSY, EEXIST, EFAULT, EINVAL, ENOENT, EOPNOTSUPP, EPERM,
                   EPROTONOSUPPORT, ERANGE, ESTALE, ETIMEDOUT, errorcode)
from pathlib import Path

from harness import check, contains, equal, mappings, thread_states, wait_until
from harness.children import NOBODY, fork, succeeds
from harness.netlink import (NLA_F_NESTED, VERSION, Attr, Client, Cmd, Level, Probe, Site, array,
                             attribute, flag, probe, string, u8, u16, u32, u64)
from harness.traced import LIBC, NUMBER, tracing
from rig import case, hooks, load, shapes, unload
from rig.hold import (ANCHOR, ANCHOR_SIZE, ARENA, ISLAND, NEW, OLD, PAGE, UNMAPPED, Hold, Sleeper,
                      connect, memfd, patch)
from rig.raw import KernelSet, kernel_probe, site

CLONE_NEWUSER = 0x10000000
UNKNOWN = 99
REQUESTS = [command for command in Cmd if command is not Cmd.NOTICE]

# Which of the two a wrong length gets is the choice of the kernel's own parser.
MALFORMED = (EINVAL, ERANGE)


def names(*texts):
    return attribute(Attr.NAMES | NLA_F_NESTED, b"".join(string(1, text) for text in texts))


def good_requests(traced, kernel):
    """Each command, with its required attributes and its optional ones."""
    pidfd = u32(Attr.PIDFD, traced.pidfd)
    leaf = kernel_probe(NUMBER, Level.COUNT, shapes.leaf_address())
    return [
        (Cmd.INFO, [], []),
        (Cmd.SET_NEW, [pidfd], []),
        (Cmd.SET_NEW, [flag(Attr.FILE_WIDE)], []),
        (Cmd.SET_NEW, [flag(Attr.KERNEL)], [pidfd]),
        (Cmd.SET_DEL, [traced.set], []),
        (Cmd.ARM, traced.request(probe(NUMBER, Level.COUNT, traced.site))[1:], []),
        (Cmd.ARM, [kernel.set, array(Attr.PROBES, leaf)], [kernel.find_load()]),
        (Cmd.COUNT, [traced.set, u32(Attr.NUMBERS, NUMBER)], []),
        (Cmd.THROTTLE, [traced.set, u32(Attr.NUMBERS, NUMBER)], [u8(Attr.CEILING, Level.OFF)]),
        (Cmd.MODULE, [string(Attr.NAME, shapes.NAME)], [u32(Attr.FIRST, 0)]),
        (Cmd.GATE, [names(shapes.NAME)], []),
        (Cmd.ADMIT, [kernel.find_load()], []),
        (Cmd.RINGS, [], []),
    ]


def good_for_holds(k, sleeper, hold, pidfd):
    file, place = memfd(k, ISLAND), u64(Attr.ADDRESS, UNMAPPED)
    return [
        (Cmd.HOLD, [u32(Attr.PIDFD, pidfd)], []),
        (Cmd.THREADS, [hold.name], [u32(Attr.FIRST, 0)]),
        (Cmd.MAP, hold.map_request(ANCHOR, ANCHOR_SIZE)[1:], []),
        (Cmd.MAP, hold.map_request(ARENA, PAGE, memfd(k, ARENA))[1:], []),
        (Cmd.MAP, hold.map_request(ISLAND, PAGE, file, place)[1:], []),
        (Cmd.UNMAP, [hold.name, place], []),
        (Cmd.STAGE, [hold.name, attribute(Attr.PATCHES, patch(sleeper.code))], []),
        (Cmd.COMMIT, [hold.name], []),
        (Cmd.RELEASE, [hold.name], []),
    ]


def kind_of(encoded):
    return struct.unpack_from("HH", encoded)[1]


def spoilt_requests(command, required, optional):
    """Every attribute in turn is missing, repeated and oversized."""
    every = [*required, *optional]
    yield f"{command.name} with an unknown attribute", (command, *every, u32(UNKNOWN, 0))
    yield f"{command.name} with a reply's attribute", (command, *every, u32(Attr.TRACEPOINT, 0))
    for each in every:
        title = f"{command.name}, {Attr(kind_of(each) & ~NLA_F_NESTED).name}"
        others = [other for other in every if other != each]
        if each in required:
            yield f"{title} missing", (command, *(other for other in required if other != each))
        yield f"{title} repeated", (command, *every, each)
        yield f"{title} oversized", (command, *others, attribute(kind_of(each), b"x" * 9000))


def bad_for_processes(traced):
    entry, own = traced.site, traced.set
    good = probe(NUMBER, Level.COUNT, entry)

    def after_good(item):
        return traced.request(good, item)

    def capturing(level, captures):
        return after_good(probe(NUMBER + 1, level, entry) + captures)

    def with_sites(*sites):
        return after_good(probe(NUMBER + 1, Level.TIME, *sites))

    return {
        "file as pidfd": (EBADF, (Cmd.SET_NEW, u32(Attr.PIDFD, traced.file))),
        "closed pidfd": (EBADF, (Cmd.SET_NEW, u32(Attr.PIDFD, 1 << 30))),
        "file-wide process": (EINVAL, (Cmd.SET_NEW, u32(Attr.PIDFD, traced.pidfd),
                                       flag(Attr.FILE_WIDE))),
        "unknown set": (ENOENT, (Cmd.SET_DEL, u32(Attr.SET, 0))),
        "arming an unknown set": (ENOENT, (Cmd.ARM, u32(Attr.SET, 0), array(Attr.PROBES, good))),
        "ragged numbers": (EINVAL, (Cmd.COUNT, own, attribute(Attr.NUMBERS, bytes(5)))),
        "too many numbers": (ERANGE, (Cmd.COUNT, own, attribute(Attr.NUMBERS, bytes(4 * 2049)))),
        "counting a large number": (ERANGE, (Cmd.COUNT, own, u32(Attr.NUMBERS, 1 << 18))),
        "empty probes": (EINVAL, traced.request()),
        "too many probes": (ERANGE, traced.request(*(probe(n, Level.OFF) for n in range(2049)))),
        "pidfd as file": (EBADF, (Cmd.ARM, own, u32(Attr.FILE, traced.pidfd),
                                  array(Attr.PROBES, good))),
        "repeated number": (EINVAL, after_good(good)),
        "large number": (ERANGE, after_good(probe(1 << 18, Level.COUNT, entry))),
        "no level": (EINVAL, after_good(u32(Probe.NUMBER, NUMBER + 1))),
        "unknown level": (ERANGE, after_good(probe(NUMBER + 1, 4, entry))),
        "unknown capture": (ERANGE, capturing(Level.TIME, u32(Probe.CAPTURES, 1 << 8))),
        "short captures": (MALFORMED, capturing(Level.TIME, u8(Probe.CAPTURES, 1))),
        "captures when counting": (EINVAL, capturing(Level.COUNT, u32(Probe.CAPTURES, 1))),
        "sites when off": (EINVAL, after_good(probe(NUMBER + 1, Level.OFF, entry))),
        "no sites": (EINVAL, with_sites()),
        "too many sites": (ERANGE, with_sites(*[entry] * 1025)),
        "no offset": (EINVAL, with_sites(u8(Site.CODE, 0))),
        "two offsets": (EINVAL, with_sites(entry + u64(Site.OFFSET, 0))),
        "offset past the file": (ERANGE, with_sites(u64(Site.OFFSET, 1 << 63))),
        "large code": (ERANGE, with_sites(entry + u8(Site.CODE, 64))),
        "unknown base": (ERANGE, with_sites(entry + u8(Site.BASE, 2))),
        "unknown condition": (ERANGE, with_sites(entry + u16(Site.CONDITION, 0x4001))),
        "return probe past the prologue": (EINVAL, after_good(
            probe(NUMBER + 1, Level.RETURN, entry + u32(Site.SP_OFFSET, 8))
            + u8(Probe.RETURN_CODE, 1))),
        "sleds in a process": (EINVAL, traced.request(good + flag(Probe.SLEDS))),
        "load in a process": (EINVAL, (*traced.request(good), u32(Attr.LOAD, 1))),
    }


def bad_for_the_kernel(traced, kernel):
    address, this_load = shapes.leaf_address(), kernel.find_load()
    good = kernel_probe(NUMBER, Level.COUNT, address)
    second = kernel_probe(NUMBER + 1, Level.COUNT, address)

    def arm(*probes):
        return Cmd.ARM, kernel.set, this_load, array(Attr.PROBES, *probes)

    return {
        "file-wide kernel": (EINVAL, (Cmd.SET_NEW, flag(Attr.KERNEL), flag(Attr.FILE_WIDE))),
        "file as a kernel set's pidfd": (EBADF, (Cmd.SET_NEW, flag(Attr.KERNEL),
                                                 u32(Attr.PIDFD, traced.file))),
        "file in the kernel": (EINVAL, (*arm(good), u32(Attr.FILE, traced.file))),
        "unknown load": (ESTALE, (Cmd.ARM, kernel.set, u32(Attr.LOAD, 0xffffffff),
                                  array(Attr.PROBES, good))),
        "two ftrace sites": (EINVAL, arm(good, probe(NUMBER + 1, Level.COUNT, site(address),
                                                     site(address)))),
        "return offset": (EINVAL, arm(good, second + u64(Probe.RETURN_OFFSET, address))),
        "sleds flag repeated": (EINVAL, arm(good, second + 2 * flag(Probe.SLEDS))),
        "unknown module": (ENOENT, (Cmd.MODULE, string(Attr.NAME, "xt_absent"))),
        "empty name": (EINVAL, (Cmd.MODULE, string(Attr.NAME, ""))),
        "long module name": (ERANGE, (Cmd.MODULE, string(Attr.NAME, "x" * 200))),
        "sled past the map": (ERANGE, (Cmd.MODULE, string(Attr.NAME, shapes.NAME),
                                       u32(Attr.FIRST, 1))),
        "second rings": (EBUSY, (Cmd.RINGS,)),
        "too many names": (ERANGE, (Cmd.GATE, names(*[shapes.NAME] * 257))),
        "long pattern": (ERANGE, (Cmd.GATE, names(shapes.NAME, "x" * 256))),
        "admitting what does not wait": (ETIMEDOUT, (Cmd.ADMIT, this_load)),
    }


def bad_for_holds(k, sleeper, hold, traced):
    file, arena, code = memfd(k, ISLAND), memfd(k, ARENA), sleeper.code
    pidfd = os.pidfd_open(sleeper.pid)
    k.undo.callback(os.close, pidfd)

    def island(address, source=file):
        return hold.map_request(ISLAND, PAGE, source, u64(Attr.ADDRESS, address))

    def stage(*patches):
        return Cmd.STAGE, hold.name, attribute(Attr.PATCHES, b"".join(patches))

    return {
        "holding a file": (EBADF, (Cmd.HOLD, u32(Attr.PIDFD, traced.file))),
        "second hold": (EBUSY, (Cmd.HOLD, u32(Attr.PIDFD, pidfd))),
        **{f"{command.name} of an unknown hold": (ENOENT, (command, u32(Attr.HOLD, 0), *rest[1:]))
           for command, rest, _ in good_for_holds(k, sleeper, hold, pidfd)[1:]},
        "unknown region": (MALFORMED, hold.map_request(ISLAND + 1, PAGE)),
        "empty region": (MALFORMED, hold.map_request(ARENA, 0, arena)),
        "huge region": (MALFORMED, hold.map_request(ARENA, 2**64 - PAGE, arena)),
        "region past its file": (EINVAL, hold.map_request(ARENA, 2 * PAGE, arena)),
        "island in the kernel": (EINVAL, island(2**64 - PAGE)),
        "island of an arena's file": (EBADF, island(UNMAPPED, arena)),
        "anchor with a file": (EINVAL, hold.map_request(ANCHOR, ANCHOR_SIZE, file)),
        "anchor with an address": (EINVAL, hold.map_request(ANCHOR, ANCHOR_SIZE,
                                                            u64(Attr.ADDRESS, UNMAPPED))),
        "arena over code": (EFAULT,
                            hold.map_request(ARENA, PAGE, arena, u64(Attr.ADDRESS, code))),
        "island over code": (EEXIST, island(code)),
        "island within a page": (MALFORMED, island(UNMAPPED + 1)),
        "island of a library": (EBADF, island(UNMAPPED, u32(Attr.FILE, traced.file))),
        "island of a closed file": (EBADF, island(UNMAPPED, u32(Attr.FILE, 1 << 30))),
        "unmapping code": ((EINVAL, ENOENT), (Cmd.UNMAP, hold.name, u64(Attr.ADDRESS, code))),
        "ragged patches": (MALFORMED, stage(patch(code), b"x")),
        "empty patch": (MALFORMED, stage(patch(code, size=0, live=0))),
        "long patch": (MALFORMED, stage(patch(code, size=8))),
        "no live bytes": (MALFORMED, stage(patch(code, live=0))),
        "live past the patch": (MALFORMED, stage(patch(code, OLD, NEW, live=len(OLD) + 1))),
    }


def judge(client, title, errnos, request):
    """The faults of the answer."""
    answer = client.call(*request)
    if answer.errno not in (errnos if isinstance(errnos, tuple) else [errnos]):
        yield f"{title}: {errorcode.get(answer.errno, 'accepted')} ({answer.reason})"
    elif not answer.reason:
        yield f"{title}: no reason"


@case()
def bad_requests_change_nothing(k):
    k.load(shapes.NAME)
    traced = k.undo.enter_context(tracing())
    client, kernel, before = traced.client, KernelSet(traced.client), hooks()
    k.undo.callback(os.close, client.call(Cmd.RINGS).value(Attr.FILE, "I"))
    sleeper = Sleeper(k)
    wait_until(lambda: thread_states(sleeper.pid) == {"S"})
    hold, mapped = Hold(client, sleeper.pid), mappings(sleeper.pid)
    good = good_requests(traced, kernel) + good_for_holds(k, sleeper, hold, traced.pidfd)
    equal({command for command, _, _ in good}, set(REQUESTS), "commands in the table")

    table = {title: (MALFORMED, request)
             for each in good for title, request in spoilt_requests(*each)}
    table |= bad_for_processes(traced) | bad_for_the_kernel(traced, kernel)
    table |= bad_for_holds(k, sleeper, hold, traced)
    faults: list[str] = []
    for title, (errnos, request) in table.items():
        faults += judge(client, title, errnos, request)
        check(not traced.is_patched(), f"{title}: a breakpoint was set")
    check(not faults, "\n".join(faults))
    for command, required, _ in good[1:]:
        answer = client.call(command, *required, version=VERSION - 1)
        equal(answer.errno, EPROTONOSUPPORT, f"{command.name} of another version")
        contains(answer.reason, f"version {VERSION}")
    for number in Cmd.NOTICE, UNKNOWN:
        equal(client.call(number).errno, EOPNOTSUPP, f"command {number}")

    equal(hooks(), before, "hooks")
    hold.call(Cmd.COMMIT)
    check(sleeper.is_unchanged(), "a refused patch was made")
    equal(mappings(sleeper.pid), mapped, "mappings")
    equal(hold.commit(patch(sleeper.code)).errno, 0, "error of a good patch")
    unload(shapes.NAME)
    load(shapes.NAME)
    check(not select.select([client.socket], [], [], 0)[0], "a refused GATE brings notices")
    traced.arm(Level.COUNT, traced.site)
    equal(kernel.arm_leaf(Level.COUNT).value(Attr.RESULTS, "i"), 0, "result")
    os.getppid()
    shapes.run(tree=2)
    equal((traced.calls(), kernel.calls()), (1, 6), "calls")


@case()
def wrong_addresses_are_not_probed(k):
    k.load(shapes.NAME)
    client = Client()
    k.undo.enter_context(client.socket)
    kernel, before, leaf = KernelSet(client), hooks(), shapes.leaf_address()
    in_module, in_kernel = [kernel.find_load()], list[bytes]()
    for place, address in [(in_kernel, leaf), *((place, address)
                           for place in (in_module, in_kernel)
                           for address in (0, 0x400000, 2**64 - 1))]:
        for each in (kernel_probe(NUMBER, Level.COUNT, address),
                     kernel_probe(NUMBER, Level.RETURN, address),
                     probe(NUMBER, Level.TIME, site(address)) + flag(Probe.SLEDS)):
            answer = client.call(Cmd.ARM, kernel.set, *place, array(Attr.PROBES, each))
            check(answer.reason if answer.errno else answer.value(Attr.RESULTS, "i") < 0,
                  f"a probe at {address:#x}: {answer}")
    equal(hooks(), before, "hooks")


@case()
def addresses_obey_kptr_restrict(k):
    setting, client = Path("/proc/sys/kernel/kptr_restrict"), connect(k)
    k.undo.callback(setting.write_text, setting.read_text())
    k.load("xt_xray")
    for level in 0, 1, 2:
        setting.write_text(str(level))
        address = client.call(Cmd.INFO).value(Attr.ADDRESS, "Q")
        sleds = client.call(Cmd.MODULE, string(Attr.NAME, "xt_xray"))
        equal((address != 0, Attr.SLEDS in sleds.attributes), (level < 2, level < 2),
              f"addresses shown at {level}")
    equal(sleds.errno, EACCES, "error for hidden sleds")
    contains(sleds.reason, "kptr_restrict")


@case(user=["nobody", "in_user_namespace"])
def every_command_needs_privilege(k, user):
    def child():
        if user == "nobody":
            os.setuid(NOBODY)
        elif LIBC.unshare(CLONE_NEWUSER):
            return False
        # Also on a socket that root has opened and used.
        answers = [client.call(command, *required) for client in (Client(), traced.client)
                   for command, required, _ in good]
        return all(each.errno == EPERM and "CAP_SYS_ADMIN" in each.reason for each in answers)

    k.load(shapes.NAME)
    traced = k.undo.enter_context(tracing())
    sleeper = Sleeper(k)
    good = good_requests(traced, KernelSet(traced.client))
    good += good_for_holds(k, sleeper, Hold(traced.client, sleeper.pid), traced.pidfd)
    check(succeeds(fork(child)), "a command was not refused for its privilege")
    check(not traced.is_patched(), "a breakpoint was set")
    equal(traced.calls(), 0, "calls of the set that was to be deleted")
