# SPDX-License-Identifier: GPL-2.0
"""A raw client of include/xtrace/netlink.h, which can also send what the daemon never would."""
import enum
import re
import socket
import struct
from dataclasses import dataclass
from typing import Any

from .paths import CHECKOUT

NETLINK_GENERIC, SOL_NETLINK, NETLINK_CAP_ACK, NETLINK_EXT_ACK = 16, 270, 10, 11
NLMSG_ERROR, REQUEST_AND_ACK, NLA_F_NESTED, NLMSGERR_ATTR_MSG = 2, 5, 0x8000, 1
GENL_ID_CTRL, CTRL_CMD_GETFAMILY, CTRL_ATTR_FAMILY_ID, CTRL_ATTR_FAMILY_NAME = 16, 3, 1, 2
HEADER = struct.Struct("IHHII")
VERSION = 6
PROTOCOL = (CHECKOUT / "include/xtrace/netlink.h").read_text()


def read_enum(prefix: str) -> Any:
    """The constants of the header whose names start with @prefix, which count from 0."""
    names = re.findall(rf"^\t{prefix}(\w+),", PROTOCOL, re.MULTILINE)
    values = {name: value for value, name in enumerate(names) if name != "UNSPEC"}
    return enum.IntEnum(prefix, values)


Cmd = read_enum("XTRACE_CMD_")
Attr = read_enum("XTRACE_A_")
Probe = read_enum("XTRACE_PROBE_A_")
Site = read_enum("XTRACE_SITE_A_")
Level = read_enum("XTRACE_LEVEL_")
Effect = read_enum("XTRACE_EFFECT_")


def attribute(kind: int, payload: bytes) -> bytes:
    return struct.pack("HH", 4 + len(payload), kind) + payload + bytes(-len(payload) % 4)


def u8(kind: int, value: int) -> bytes:
    return attribute(kind, struct.pack("B", value))


def u16(kind: int, value: int) -> bytes:
    return attribute(kind, struct.pack("H", value))


def u32(kind: int, value: int) -> bytes:
    return attribute(kind, struct.pack("I", value))


def u64(kind: int, value: int) -> bytes:
    return attribute(kind, struct.pack("Q", value))


def array(kind: int, *items: bytes) -> bytes:
    return attribute(kind | NLA_F_NESTED,
                     b"".join(attribute(1 | NLA_F_NESTED, item) for item in items))


def string(kind: int, text: str) -> bytes:
    return attribute(kind, text.encode() + b"\0")


def flag(kind: int) -> bytes:
    return attribute(kind, b"")


def probe(number: int, level: int, *sites: bytes) -> bytes:
    head = u32(Probe.NUMBER, number) + u8(Probe.LEVEL, level)
    return head + array(Probe.SITES, *sites) if sites else head


def parse(data: bytes) -> dict[int, bytes]:
    found = {}
    while data:
        length, kind = struct.unpack_from("HH", data)
        found[kind] = data[4:length]
        data = data[length + -length % 4:]
    return found


@dataclass(frozen=True)
class Answer:
    errno: int
    reason: str
    attributes: dict[int, bytes]

    def value(self, kind: int, layout: str) -> int:
        return int(struct.unpack(layout, self.attributes[kind])[0])


class Client:
    def __init__(self) -> None:
        self.socket = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC)
        for option in NETLINK_CAP_ACK, NETLINK_EXT_ACK:
            self.socket.setsockopt(SOL_NETLINK, option, 1)
        found = self._exchange(GENL_ID_CTRL, CTRL_CMD_GETFAMILY, 1,
                               attribute(CTRL_ATTR_FAMILY_NAME, b"xtrace\0"))
        self.family = found.value(CTRL_ATTR_FAMILY_ID, "H")

    def _exchange(self, family: int, command: int, version: int, payload: bytes) -> Answer:
        body = struct.pack("BBH", command, version, 0) + payload
        self.socket.send(HEADER.pack(HEADER.size + len(body), family, REQUEST_AND_ACK, 0, 0) + body)
        attributes: dict[int, bytes] = {}
        while True:
            message = self.socket.recv(1 << 16)
            body = message[HEADER.size:]
            if HEADER.unpack_from(message)[1] == NLMSG_ERROR:
                reason = parse(body[4 + HEADER.size:]).get(NLMSGERR_ATTR_MSG, b"")
                return Answer(-struct.unpack_from("i", body)[0], reason.decode().rstrip("\0"),
                              attributes)
            attributes = parse(body[4:])

    def call(self, command: int, *attributes: bytes, version: int = VERSION) -> Answer:
        return self._exchange(self.family, command, version, b"".join(attributes))
