# SPDX-License-Identifier: GPL-2.0
"""The instructions that the cases write and expect, for each processor."""
import os
import struct
from typing import Callable, NamedTuple


class Code(NamedTuple):
    nop: bytes
    jump: bytes  # to the next instruction
    other_jump: bytes
    rest: bytes  # a return, which makes eight bytes with any of those
    breakpoint: bytes  # a debugger's; a toggle has its size
    is_jump: Callable[[bytes], bool]  # by that many bytes
    mappings: list[int]  # mmap()'s protections for code, besides the usual one
    call_build: str  # whose functions begin with a call to the profiler
    swappable: dict[str, bytes]  # more that can replace a no-op under running threads
    unswappable: dict[str, bytes]
    alignment: int
    set_flags: bytes  # to the first argument
    branch_if: Callable[[int], bytes]  # with this condition code, and return whether it has
    flags: list[int]
    narrow: tuple[int, int, bytes]  # ELF's machine and flags, and the code of a 32-bit sleeper
    probes_narrow: bool  # whether the kernel's uprobes take that


def a64(**words: int) -> dict[str, bytes]:
    return {name: word.to_bytes(4, "little") for name, word in words.items()}


PROT_READ, PROT_EXEC, PROT_BTI = 1, 4, 0x10

NATIVE = {
    "x86_64": Code(
        nop=b"\x0f\x1f\x44\0\0", jump=b"\xe9\0\0\0\0", other_jump=b"\xe9\1\0\0\0",
        rest=b"\xc3\xcc\xcc", breakpoint=b"\xcc", is_jump=lambda code: code == b"\xe9",
        mappings=[PROT_EXEC], call_build="fentry",
        swappable={"call": b"\xe8\0\0\0\0", "mov": b"\xb8\1\0\0\0"}, unswappable={}, alignment=1,
        set_flags=b"\x57\x9d", flags=[1 << bit for bit in (0, 2, 6, 7, 11)],
        branch_if=lambda code: bytes([0x70 | code, 3]) + b"\x31\xc0\xc3\xb8\1\0\0\0\xc3",
        narrow=(3, 0, b"\xb8\x1d\0\0\0\xcd\x80\xeb\xf7"), probes_narrow=True),
    "aarch64": Code(
        **a64(nop=0xd503201f, jump=0x14000001, other_jump=0x14000002, rest=0xd65f03c0,
              breakpoint=0xd4200000),
        is_jump=lambda code: code[3] >> 2 == 0b000101,
        mappings=[PROT_EXEC, PROT_READ | PROT_EXEC | PROT_BTI], call_build="mcount",
        swappable=a64(bl=0x97ffffff, brk=0xd4207d00, svc=0xd4000001, hvc=0xd4000002,
                      smc=0xd4000003, isb=0xd5033fdf),
        unswappable=a64(ret=0xd65f03c0, add=0x91000400, b_eq=0x54000020, br=0xd61f0200,
                        bti_c=0xd503245f, paciasp=0xd503233f, dsb=0xd5033f9f, hlt=0xd4400000),
        alignment=4,
        set_flags=struct.pack("<I", 0xd51b4200), flags=[1 << bit for bit in range(28, 32)],
        branch_if=lambda code: struct.pack("<5I", 0x54000060 | code, 0x52800000, 0xd65f03c0,
                                           0x52800020, 0xd65f03c0),
        narrow=(40, 5 << 24, struct.pack("<3I", 0xe3a0701d, 0xef000000, 0xeafffffc)),
        probes_narrow=False),
}[os.uname().machine]
