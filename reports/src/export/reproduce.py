#!/usr/bin/env python3
"""Reproduce one finding of midfuzz against a target that you have started.

It needs Python 3.9 and nothing else. What it sends is in PLAN, at the end of this file.
Exit status: 0 the target still answers; 1 it does not; 2 bad usage, or this script cannot
play the finding; 3 the target could not be reached.
"""

from __future__ import annotations

import argparse
import base64
import contextlib
import functools
import hashlib
import ipaddress
import operator
import re
import socket
import struct
import sys
import time
import zlib
from collections.abc import Sequence
from typing import NamedTuple, Union

Span = tuple[int, int]

# Seconds of silence that end a reply: one that looks whole, and one that may have more to come.
SHORT_PAUSE = 0.05
LONG_PAUSE = 0.5
MAX_REPLY = 64 << 20


def join(*parts: bytes) -> bytes:
    return b"".join(parts)


def say(text: str) -> None:
    print(text.encode("ascii", "backslashreplace").decode(), flush=True)


def show(data: bytes) -> str:
    return repr(data[:60])[1:] + (f"... ({len(data)} bytes)" if len(data) > 60 else "")


# The forms of a field. `end` gives the end of one that starts at `at`.


class Fixed(NamedTuple):
    size: int
    little: bool
    signed: bool

    def end(self, data: bytes, at: int) -> int:
        return at + self.size

    def read(self, data: bytes) -> int:
        return int.from_bytes(data, "little" if self.little else "big", signed=self.signed)

    def write(self, value: int) -> bytes:
        return (value % (1 << 8 * self.size)).to_bytes(self.size, "little" if self.little else "big")


class Varint(NamedTuple):
    little: bool

    def end(self, data: bytes, at: int) -> int:
        return end_of(rb"[\x80-\xff]{0,18}[\x00-\x7f]", data, at)

    def read(self, data: bytes) -> int:
        return sum((byte & 127) << 7 * at for at, byte in enumerate(data if self.little else data[::-1]))

    def write(self, value: int) -> bytes:
        groups = [value >> shift & 127 for shift in range(0, max(value.bit_length(), 1), 7)]
        groups = groups if self.little else groups[::-1]
        return bytes([group | 128 for group in groups[:-1]] + groups[-1:])


class Digits(NamedTuple):
    radix: int
    size: int
    upper: bool

    def end(self, data: bytes, at: int) -> int:
        return end_of(rb"-?[0-9a-fA-F]+" if self.radix == 16 else rb"-?[0-9]+", data, at)

    def read(self, data: bytes) -> int:
        return int(data, self.radix)

    def write(self, value: int) -> bytes:
        letter = {2: "b", 8: "o", 10: "d", 16: "X" if self.upper else "x"}[self.radix]
        return format(value, f"0{self.size}{letter}").encode()


class Size(NamedTuple):
    size: int

    def end(self, data: bytes, at: int) -> int:
        return at + self.size


class Until(NamedTuple):
    delimiter: bytes

    def end(self, data: bytes, at: int) -> int:
        return data.index(self.delimiter, at)


class Rest(NamedTuple):
    def end(self, data: bytes, at: int) -> int:
        return len(data)


class Counted(NamedTuple):
    """As many bytes as an earlier field says."""

    by: int


def end_of(pattern: bytes, data: bytes, at: int) -> int:
    match = re.compile(pattern).match(data, at)
    if not match:
        raise ValueError("a number is missing")
    return match.end()


def recoded(value: bytes, step: str) -> bytes:
    """The value in the spelling that a step of a binding's `recode` names."""
    number = int.from_bytes(value, "big")
    if step == "from-hex":
        return bytes.fromhex(value.decode().zfill(len(value) + len(value) % 2))
    if step == "from-base64":
        return base64.urlsafe_b64decode(value + b"==")
    if step in ("u16", "u32", "u64"):
        return Fixed(size=int(step[1:]) // 8, little=False, signed=False).write(int(value))
    if step in ("decimal", "padded-decimal"):
        return b"%0*d" % (1 if step == "decimal" else len(str(256 ** len(value) - 1)), number)
    return {
        "reverse": value[::-1],
        "hex": value.hex().encode(),
        "upper-hex": value.hex().upper().encode(),
        "base64": base64.b64encode(value),
        "base64url": base64.urlsafe_b64encode(value).rstrip(b"="),
        "trim": value.lstrip(b"0") or b"0",
    }[step]


class Source(NamedTuple):
    """Where a reply holds a value that later messages must carry."""

    binding: int
    label: str
    recorded: bytes
    pattern: bytes | None = None
    nth: int = 0
    skip: Sequence[Fixed | Varint | Digits | Size | Until | Rest | Counted] = ()
    take: Sequence[Fixed | Varint | Digits | Size | Until | Rest | Counted] = (Rest(),)
    number: Fixed | Varint | Digits | None = None
    recode: Sequence[str] = ()

    def find(self, reply: bytes) -> bytes | None:
        try:
            value = self.field(reply)
            if self.pattern is not None:
                match = list(re.finditer(self.pattern, value))[self.nth]
                value = match[1] if match.re.groups and match[1] is not None else match[0]
            return functools.reduce(recoded, self.recode, value)
        except (ValueError, LookupError, re.error):
            return None

    def field(self, reply: bytes) -> bytes:
        ends, numbers = [0], {}
        for index, form in enumerate([*self.skip, *self.take]):
            at = ends[-1]
            if isinstance(form, (Fixed, Varint, Digits)):
                numbers[index] = form.read(reply[at : form.end(reply, at)])
            ends.append(at + numbers[form.by] if isinstance(form, Counted) else form.end(reply, at))
            if not at <= ends[-1] <= len(reply):
                raise ValueError("the reply is too short")
        value = reply[ends[len(self.skip)] : ends[-1]]
        return value if self.number is None else b"%d" % self.number.read(value)


# Checksums.


class Crc(NamedTuple):
    width: int
    poly: int
    init: int
    reflect_in: bool
    reflect_out: bool
    xor_out: int

    def of(self, data: bytes) -> int:
        # Eight spare bits below the register let one loop serve every width.
        top, value, table = self.width + 8, self.init << 8, []
        for byte in range(256):
            entry = byte << self.width
            for _ in range(8):
                entry = entry << 1 ^ (self.poly << 8 | 1 << top if entry >> top - 1 else 0)
            table.append(entry)
        for byte in data.translate(bytes(mirror(n, 8) for n in range(256))) if self.reflect_in else data:
            value = table[value >> self.width ^ byte] ^ (value << 8) % (1 << top)
        return (mirror(value >> 8, self.width) if self.reflect_out else value >> 8) ^ self.xor_out


def mirror(value: int, bits: int) -> int:
    return int(format(value, f"0{bits}b")[::-1], 2)


class Sum(NamedTuple):
    modulus: int
    negate: bool

    def of(self, data: bytes) -> int:
        return (-sum(data) if self.negate else sum(data)) % self.modulus


class Rolling(NamedTuple):
    modulus: int
    init: int
    factor: int
    mix: str
    xor_out: int

    def of(self, data: bytes) -> int:
        value = self.init
        for byte in data:
            value = (value ^ byte if self.mix == "XorFirst" else value) * self.factor % self.modulus
            value = {"Add": value + byte, "Xor": value ^ byte}.get(self.mix, value)
        return (value ^ self.xor_out) % self.modulus


def words(data: bytes, size: int, little: bool) -> list[int]:
    padded = (data[at : at + size].ljust(size, b"\0") for at in range(0, len(data), size))
    return [int.from_bytes(word, "little" if little else "big") for word in padded]


class WordSum(NamedTuple):
    size: int
    little: bool
    negate: bool

    def of(self, data: bytes) -> int:
        total = sum(words(data, self.size, self.little))
        return (-total if self.negate else total) % (1 << 8 * self.size)


class Fletcher(NamedTuple):
    size: int
    modulus: int

    def of(self, data: bytes) -> int:
        low = high = 0
        for word in words(data, self.size // 2, True):
            low = (low + word) % self.modulus
            high = (high + low) % self.modulus
        return high << 4 * self.size | low


class Digest(NamedTuple):
    name: str

    def of(self, data: bytes) -> int:
        if self.name == "xor":
            return functools.reduce(operator.xor, data, 0)
        if self.name == "adler32":
            return zlib.adler32(data)
        if self.name == "internet":
            total = (sum(data[::2]) << 8) + sum(data[1::2])
            while total >> 16:
                total = (total & 0xFFFF) + (total >> 16)
            return total ^ 0xFFFF
        return int.from_bytes(hashlib.new(self.name, data).digest(), "big")


# Putting values into a message.


class Check(NamedTuple):
    algorithm: Crc | Sum | Rolling | WordSum | Fletcher | Digest
    at: Span
    number: Fixed | Varint | Digits
    covers: Sequence[Span] = ()


class Length(NamedTuple):
    at: Span
    number: Fixed | Varint | Digits


class Slot(NamedTuple):
    """Where a message carries a bound value, and the lengths that count it."""

    binding: int
    label: str
    at: Span
    number: Fixed | Varint | Digits | None = None
    lengths: Sequence[Length] = ()
    resizable: bool = True


class Splice(NamedTuple):
    """A change to the finished message, after which nothing is repaired."""

    at: Span
    insert: bytes


class Draft:
    """A message under repair. Spans always mean the bytes as planned, however these have moved since."""

    def __init__(self, data: bytes) -> None:
        self.data = bytearray(data)
        self.growth: list[tuple[int, int]] = []

    def place(self, span: Span) -> slice:
        start, end = (at + sum(by for after, by in self.growth if after <= at) for at in span)
        return slice(start, end)

    def get(self, span: Span) -> bytes:
        return bytes(self.data[self.place(span)])

    def put(self, span: Span, new: bytes) -> int:
        growth = len(new) - len(self.get(span))
        self.data[self.place(span)] = new
        self.growth.append((span[1], growth))
        return growth

    def fill(self, slot: Slot, value: bytes) -> None:
        with contextlib.suppress(ValueError):
            value = value if slot.number is None else slot.number.write(int(value))
        growth = self.put(slot.at, value)
        if not growth:
            return
        repaired = slot.resizable
        for length in slot.lengths:
            right = length.number.read(self.get(length.at)) + growth
            if self.put(length.at, length.number.write(right)) and length is not slot.lengths[0]:
                repaired = False
        if not repaired:
            say(f"  warning: the new {slot.label} has another size, and this script cannot repair the message for it")

    def repair(self, check: Check) -> None:
        self.put(check.at, bytes(len(self.get(check.at))))
        self.put(check.at, check.number.write(check.algorithm.of(join(*map(self.get, check.covers)))))


# The steps of a case.


class Open(NamedTuple):
    channel: int
    endpoint: int
    udp: bool


class Send(NamedTuple):
    channel: int
    name: str
    data: bytes
    slots: Sequence[Slot] = ()
    checks: Sequence[Check] = ()
    splices: Sequence[Splice] = ()

    def build(self, values: dict[int, bytes]) -> bytes:
        draft = Draft(self.data)
        for slot in self.slots:
            if slot.binding in values:
                draft.fill(slot, values[slot.binding])
        for check in self.checks if draft.growth else ():
            draft.repair(check)
        for splice in self.splices:
            draft.data[splice.at[0] : splice.at[1]] = splice.insert
        return bytes(draft.data)


class Expect(NamedTuple):
    """Replies that come together. `size` is as recorded; `sure` is false if they did not come when the case failed."""

    channel: int
    name: str
    size: int
    sure: bool
    sources: Sequence[Source] = ()


class Close(NamedTuple):
    channel: int


class Reset(NamedTuple):
    channel: int


class Pause(NamedTuple):
    channel: int
    millis: int


Step = Union[Open, Send, Expect, Close, Reset, Pause]  # noqa: UP007 (an alias with | needs Python 3.10)


class Case(NamedTuple):
    title: str
    steps: Sequence[Step] = ()


class Plan(NamedTuple):
    finding: str = ""
    replay: str = ""
    cannot: str = ""
    endpoints: Sequence[str] = ()
    delay_millis: int = 0
    limits: Sequence[str] = ()
    cases: Sequence[Case] = ()
    probe: Sequence[Step] = ()


class Player:
    """Plays the steps of one case."""

    def __init__(self, host: str, ports: Sequence[int], timeout: float) -> None:
        self.host, self.ports, self.timeout = host, ports, timeout
        self.sockets: dict[int, socket.socket] = {}
        self.values: dict[int, bytes] = {}
        self.missing: dict[int, str] = {}
        self.sent = 0
        self.heard = False
        self.refused = False

    def play(self, steps: Sequence[Step]) -> None:
        for step in steps:
            try:
                self.step(step)
            except OSError as error:
                say(f"  [{step.channel + 1}] {error.strerror or error}")
                # For UDP, a refusal answers a datagram that found no listener.
                if isinstance(step, Open) or isinstance(error, ConnectionRefusedError):
                    self.refused = True
                    break
        for connection in self.sockets.values():
            with connection, contextlib.suppress(OSError):
                if connection.type == socket.SOCK_STREAM:
                    connection.shutdown(socket.SHUT_WR)
                    # Closing with a reply unread would reset the connection before the target has read all.
                    self.receive(connection, Expect(0, "", MAX_REPLY, sure=False))

    def never_reached(self) -> bool:
        connected = any(connection.type == socket.SOCK_STREAM for connection in self.sockets.values())
        return self.refused and not (connected or self.heard or self.sent > 1)

    def step(self, step: Step) -> None:
        if isinstance(step, Open):
            self.sockets[step.channel] = self.connect(self.ports[step.endpoint], step.udp)
            return
        connection = self.sockets[step.channel]
        connection.settimeout(self.timeout)
        if isinstance(step, Send):
            for label in sorted({self.missing[slot.binding] for slot in step.slots if slot.binding in self.missing}):
                say(f"  warning: cannot find {label} in the reply, so the recorded value is sent")
            data = step.build(self.values)
            say(f"  [{step.channel + 1}] > {step.name} {show(data)}")
            connection.sendall(data)
            self.sent += 1
        elif isinstance(step, Expect):
            reply = self.receive(connection, step)
            say(f"  [{step.channel + 1}] < {show(reply) if reply else 'no ' + step.name}")
            for source in step.sources:
                value = source.find(reply)
                if value is None:
                    self.missing[source.binding] = source.label
                elif value != source.recorded:
                    self.values[source.binding] = value
        elif isinstance(step, Pause):
            time.sleep(step.millis / 1000)
        elif isinstance(step, Reset):
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.sockets.pop(step.channel).close()
        elif connection.type == socket.SOCK_STREAM:
            connection.shutdown(socket.SHUT_WR)

    def connect(self, port: int, udp: bool) -> socket.socket:
        if not udp:
            connection = socket.create_connection((self.host, port), self.timeout)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return connection
        family, kind, _, _, address = socket.getaddrinfo(self.host, port, type=socket.SOCK_DGRAM)[0]
        connection = socket.socket(family, kind)
        connection.connect(address)
        return connection

    def receive(self, connection: socket.socket, step: Expect) -> bytes:
        reply = b""
        deadline = time.monotonic() + self.timeout
        pause = self.timeout if step.sure else LONG_PAUSE
        while len(reply) < MAX_REPLY and (left := deadline - time.monotonic()) > 0:
            connection.settimeout(min(pause, left))
            try:
                data = connection.recv(1 << 16)
            except OSError as error:
                # Silence has no error number.
                if reply or error.errno is None:
                    break
                raise
            self.heard |= bool(data) or connection.type == socket.SOCK_DGRAM
            if not data:
                break
            reply += data
            found = all(source.find(reply) is not None for source in step.sources)
            pause = SHORT_PAUSE if found and len(reply) >= step.size else LONG_PAUSE if found else self.timeout
        return reply


def is_loopback(host: str) -> bool:
    """Decided from the text alone, with no look-up."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def parse_arguments(plan: Plan, words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    ports = ", then ".join(plan.endpoints).replace("%", "%%")
    parser.add_argument("host", metavar="HOST", help="where the target listens, such as 127.0.0.1")
    parser.add_argument("ports", metavar="PORT", type=int, nargs=len(plan.endpoints), help=f"in the run: {ports}")
    parser.add_argument("--allow-remote", action="store_true", help="allow a host outside loopback that you may test")
    parser.add_argument("--timeout", type=float, default=5, help="seconds to wait for a reply (default: 5)")
    options = parser.parse_args(words)
    options.host = "127.0.0.1" if options.host.lower() == "localhost" else options.host.strip("[]")
    if not (is_loopback(options.host) or options.allow_remote):
        parser.error(f"{options.host} is outside loopback. If you may test that host, add --allow-remote")
    if not all(0 < port < 65536 for port in options.ports):
        parser.error("a port is a number from 1 to 65535")
    if not 0 < options.timeout <= 86400:
        parser.error("--timeout is more than 0 seconds, and at most 86400")
    return options


def main(plan: Plan, words: Sequence[str]) -> int:
    if plan.cannot:
        say(f"{plan.finding}\nThis script cannot play it: {plan.cannot}. Use:\n  {plan.replay}")
        return 2
    options = parse_arguments(plan, words)
    say(plan.finding)
    for limit in plan.limits:
        say(f"warning: a limit of this script: {limit}. For the exact case, use: {plan.replay}")
    for case in plan.cases:
        say(case.title)
        player = Player(options.host, options.ports, options.timeout)
        player.play(case.steps)
        if case is plan.cases[0] and player.never_reached():
            say("The target could not be reached. Start it, and check the host and port.")
            return 3
    # A fault may take a while to show, and a target to die.
    time.sleep(plan.delay_millis / 1000 * 1.5 + LONG_PAUSE)
    say("the start of a valid conversation")
    player = Player(options.host, options.ports, options.timeout)
    player.play(plan.probe)
    wants_reply = any(isinstance(step, Expect) for step in plan.probe)
    if player.refused or (wants_reply and not player.heard):
        say("The target no longer answers.")
        return 1
    if not wants_reply and any(isinstance(step, Open) and step.udp for step in plan.probe):
        say("The target never replies in this conversation, so this script cannot tell whether it still runs.")
    else:
        say("The target still answers. If the fault does not stop the whole target, look for it in its output.")
    return 0


PLAN = Plan()

if __name__ == "__main__":
    sys.exit(main(PLAN, sys.argv[1:]))
