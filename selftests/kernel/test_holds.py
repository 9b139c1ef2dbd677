# SPDX-License-Identifier: GPL-2.0
"""What the module writes to a process, and what it will not, asked over netlink."""
import os
import signal
import struct
import subprocess
from collections import Counter
from errno import EFAULT, EILSEQ, ENOENT, ENOEXEC, EOPNOTSUPP, ESRCH

from harness import Skip, check, contains, equal, mappings, program, thread_states, wait_until
from harness.netlink import Attr, Cmd, Effect, Level, Site, array, probe, u8, u32, u64
from rig import case
from rig.code import NATIVE
from rig.hold import (ANCHOR, ANCHOR_SIZE, ARENA, CODE, ISLAND, NEW, OLD, PAGE, REST, STEP,
                      UNMAPPED, Hold, Sleeper, code_file, connect, memfd, patch)
from rig.patched import built

MANY = 5000
RACES = 25
SPREAD = len(CODE) // 16


def patches(start, number, step=STEP):
    return [patch(start + index * step) for index in range(number)]


def succeeded(answer):
    equal((answer.errno, answer.reason), (0, ""), "answer")
    return answer


@case()
def bad_last_patch_undoes_the_batch(k):
    sleeper = Sleeper(k)
    hold = Hold(connect(k), sleeper.pid)
    good = patches(sleeper.code, 8, SPREAD)
    for errno, address, old, cause in (
            (EILSEQ, sleeper.code + len(CODE) - STEP, NATIVE.other_jump, "bytes"),
            (EFAULT, UNMAPPED, OLD, "mapp"), (EFAULT, sleeper.shared, OLD, "private"),
            (EFAULT, sleeper.anonymous, OLD, "file"), (EFAULT, sleeper.data, OLD, "executable")):
        answer = hold.commit(*good, patch(address, old))
        equal(answer.errno, errno, f"error at {address:#x} ({answer.reason})")
        contains(answer.reason, f"{address:x}", cause)
        hold.call(Cmd.COMMIT)
        check(sleeper.is_unchanged(), f"something was written, despite: {answer.reason}")
    for address in 0, 2**64 - 2:
        answer = hold.commit(*good, patch(address))
        check(answer.errno and answer.reason and sleeper.is_unchanged(), f"{address:#x}: {answer}")
    succeeded(hold.commit(*good))
    equal(sleeper.read(sleeper.code).count(NEW), len(good), "patches")


@case()
def any_batch_takes_as_many_syncs(k):
    sleeper, client = Sleeper(k), connect(k)
    hold = Hold(client, sleeper.pid)
    one = succeeded(hold.commit(patch(sleeper.code))).value(Attr.SYNCS, "I")
    many = succeeded(hold.commit(*patches(sleeper.code + STEP, MANY))).value(Attr.SYNCS, "I")
    check(0 < one == many, f"{one} synchronisations for one patch, and {many} for {MANY}")
    patched = (NEW + REST) * (MANY + 1)
    check(sleeper.read(sleeper.code) == patched + CODE[len(patched):], "the code is not as asked")
    check(sleeper.path.read_bytes() == CODE, "the file has changed")
    equal(connect(k).call(Cmd.RELEASE, hold.name).errno, ENOENT, "a release by another socket")

    succeeded(hold.commit(patch(sleeper.code, NEW, OLD)))
    equal(sleeper.read(sleeper.code).count(NEW), MANY, "patches after one was restored")
    hold.release()
    check(sleeper.is_unchanged(), "the release has left patches")
    succeeded(Hold(client, sleeper.pid).commit(patch(sleeper.code)))
    client.socket.close()
    wait_until(sleeper.is_unchanged)


@case()
def swaps_only_what_the_processor_allows(k):
    sleeper = Sleeper(k)
    hold, code = Hold(connect(k), sleeper.pid), sleeper.code
    switch = hold.map_island(k)
    equal(hold.write(switch, OLD), len(OLD), "bytes of a fresh stub")

    def refused(title, bad, cause):
        answer = hold.commit(patch(code + STEP), bad)
        equal(answer.errno, EOPNOTSUPP, f"error for {title} ({answer.reason})")
        contains(answer.reason, cause)
        hold.call(Cmd.COMMIT)

    for name, instruction in NATIVE.unswappable.items():
        refused(f"a new {name}", patch(code, OLD, instruction), "running threads")
        sleeper.overwrite(code, instruction)
        refused(f"an old {name}", patch(code, instruction, NEW), "running threads")
        equal(sleeper.read(code, len(OLD)), instruction, name)
        sleeper.overwrite(code, OLD)
        equal(hold.write(switch, instruction), 0, f"bytes of {name} over a switch")
    for offset in range(1, NATIVE.alignment):
        refused("an odd address", patch(code + offset), "aligned")
        refused("a part", patch(code, size=offset, live=offset), "aligned")
        refused("more", patch(code, size=len(OLD) + offset), "aligned")
        equal((hold.write(switch + offset, NEW), hold.write(switch, NEW[:offset])), (0, 0),
              "bytes of a broken switch")
    check(sleeper.is_unchanged() and sleeper.read(switch, len(OLD)) == OLD, "something was written")

    for name, instruction in NATIVE.swappable.items():
        for old, new in (OLD, instruction), (instruction, OLD):
            succeeded(hold.commit(patch(code, old, new)))
            hold.write(switch, new)
            equal([sleeper.read(at, len(new)) for at in (code, switch)], [new, new], name)


@case()
def patches_every_kind_of_code(k):
    """Execute-only code, and code that is guarded against indirect branches."""
    client = connect(k)
    for protection in NATIVE.mappings:
        sleeper = Sleeper(k, protection)
        hold = Hold(client, sleeper.pid)
        succeeded(hold.commit(patch(sleeper.code)))
        equal(os.pread(hold.memory.fileno(), STEP, sleeper.code), NEW + REST, "code")
        hold.release()
        check(sleeper.is_unchanged(), f"a patch has stayed, with protection {protection}")


@case()
def descriptor_writes_only_to_regions(k):
    def write(address):
        return hold.write(address, b"ours")

    sleeper = Sleeper(k)
    hold = Hold(connect(k), sleeper.pid)
    threads = succeeded(hold.call(Cmd.THREADS)).attributes[Attr.THREADS]
    (pointer, _, tid, _), = struct.iter_unpack("QQII", threads)
    equal(tid, sleeper.pid, "the thread")
    equal(os.pread(hold.memory.fileno(), STEP, sleeper.code), OLD + REST, "code")

    for region, permissions, more in (
            (ANCHOR, "rw-p", b""), (ARENA, "rw-s", memfd(k, ARENA)),
            (ISLAND, "r-xp", memfd(k, ISLAND) + u64(Attr.ADDRESS, UNMAPPED))):
        size = ANCHOR_SIZE if region == ANCHOR else PAGE
        made = succeeded(hold.client.call(*hold.map_request(region, size, more)))
        address = made.value(Attr.ADDRESS, "Q")
        equal([fields[1] for fields in mappings(sleeper.pid)
               if int(fields[0].partition("-")[0], 16) == address], [permissions], "the mapping")
        equal((write(address), sleeper.read(address, 4)), (4, b"ours"), f"region {region}")
        check(write(address + size - 2) <= 2, f"a write has run past region {region}")
        succeeded(hold.call(Cmd.UNMAP, u64(Attr.ADDRESS, address)))
        equal(write(address), 0, f"bytes written where region {region} was")
    for address in sleeper.code, sleeper.shared, sleeper.data, sleeper.anonymous, pointer:
        equal(write(address), 0, f"bytes written at {address:#x}")
    check(sleeper.is_unchanged(), "the process has changed")

    os.kill(sleeper.pid, signal.SIGKILL)
    os.waitid(os.P_PID, sleeper.pid, os.WEXITED | os.WNOWAIT)
    equal(os.pread(hold.memory.fileno(), STEP, sleeper.code), b"", "code of a dead process")
    equal(hold.commit(patch(sleeper.code)).errno, ESRCH, "error for a dead process")


@case()
def narrow_process_is_not_held(k):
    machine, flags, code = NATIVE.narrow
    base, start, path = 1 << 20, 84, k.t.folder / "narrow"
    header = struct.pack("<16sHH5I6H", b"\x7fELF\1\1\1", 2, machine, 1, base + start, 52, 0, flags,
                         52, 32, 1, 0, 0, 0)
    segment = struct.pack("<8I", 1, 0, base, base, *[start + len(code)] * 2, 5, PAGE)
    path.write_bytes(header + segment + code)
    path.chmod(0o755)
    try:
        target = k.undo.enter_context(subprocess.Popen([path]))
    except OSError as error:
        raise Skip("this machine runs no 32-bit code") if error.errno == ENOEXEC else error
    k.undo.callback(target.kill)
    wait_until(lambda: thread_states(target.pid) == {"S"})
    client, before, pidfd = connect(k), mappings(target.pid), os.pidfd_open(target.pid)
    k.undo.callback(os.close, pidfd)
    answer = client.call(Cmd.HOLD, u32(Attr.PIDFD, pidfd))
    equal((answer.errno, mappings(target.pid)), (EOPNOTSUPP, before), "error and mappings")
    contains(answer.reason, "word size")

    made = succeeded(client.call(Cmd.SET_NEW, u32(Attr.PIDFD, pidfd))).value(Attr.SET, "I")
    entry = probe(0, Level.COUNT, u64(Site.OFFSET, start) + u8(Site.EFFECT, Effect.ADD))
    with path.open("rb") as file, open(f"/proc/{target.pid}/mem", "rb") as memory:
        armed = client.call(Cmd.ARM, u32(Attr.SET, made), u32(Attr.FILE, file.fileno()),
                            array(Attr.PROBES, entry))
        untouched = os.pread(memory.fileno(), len(code), base + start) == code
    equal((armed.value(Attr.RESULTS, "i"), untouched),
          (0, False) if NATIVE.probes_narrow else (-EOPNOTSUPP, True), "a uprobe, and the code")


@case()
def munmap_races_with_patching(k):
    """What takes the code's place holds the same bytes, and must keep them."""
    path, client = code_file(k), connect(k)
    target = k.t.spawn(built(program("remaps", "gcc-O2")), path)
    batch = patches(int(target.read_line(), 16), len(CODE) // SPREAD, SPREAD)
    outcomes: Counter[int] = Counter()
    while min(outcomes[0], outcomes[EFAULT]) < RACES:
        hold = Hold(client, target.pid)
        answer = hold.commit(*batch)
        check(answer.errno in (0, EFAULT), f"unexpected: {answer}")
        outcomes[answer.errno] += 1
        hold.release()
    equal(target.finish().status, 0, "the target's status")
    check(path.read_bytes() == CODE, "the file has changed")
