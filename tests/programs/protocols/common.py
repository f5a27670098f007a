"""What the made-up protocols share: checksums, a reader that refuses, and a daemon and a client for any of them.

A protocol has `udp`, `size(bytes)` to frame a stream, `serve(session, message)` and `talk(ask)`. Few modules are
imported, since a run starts these programs dozens of times.
"""

import _socket
import os
import select
import zlib


class Refused(Exception):
    pass


def need(condition, code=1):
    if not condition:
        raise Refused(code)


def fault(condition):
    if condition:
        os.abort()


def crc(bits, poly, init, reflect, xor_out):
    def flip(value, width):
        return int(f"{value:0{width}b}"[::-1], 2)

    mask, table = (1 << bits) - 1, {}

    def entry(byte):
        value = (flip(byte, 8) if reflect else byte) << bits - 8
        for _ in range(8):
            value = (value << 1 ^ (poly if value >> bits - 1 else 0)) & mask
        table[byte] = flip(value, bits) if reflect else value
        return table[byte]

    def compute(data):
        value = flip(init, bits) if reflect else init
        for byte in data:
            index = (value ^ byte) & 255 if reflect else value >> bits - 8 ^ byte
            value = (table.get(index) or entry(index)) ^ (value >> 8 if reflect else value << 8 & mask)
        return value ^ xor_out

    return compute


def xor(data):
    value = 0
    for byte in data:
        value ^= byte
    return value


def internet(data):
    total = 256 * sum(data[::2]) + sum(data[1::2])
    while total >> 16:
        total = (total & 0xFFFF) + (total >> 16)
    return total ^ 0xFFFF


def fletcher(data):
    return sum(data) % 255 | sum(byte * (len(data) - at) for at, byte in enumerate(data)) % 255 << 8


# Each with its size in bytes.
CHECKSUMS = {
    "sum8": (1, lambda data: sum(data) & 255),
    "lrc": (1, lambda data: -sum(data) & 255),
    "xor": (1, xor),
    "crc8": (1, crc(8, 0x07, 0, False, 0)),
    "sum16": (2, lambda data: sum(data) & 0xFFFF),
    "internet": (2, internet),
    "fletcher": (2, fletcher),
    "modbus": (2, crc(16, 0x8005, 0xFFFF, True, 0)),
    "ccitt": (2, crc(16, 0x1021, 0xFFFF, False, 0)),
    "genibus": (2, crc(16, 0x1021, 0xFFFF, False, 0xFFFF)),
    "crc32": (4, zlib.crc32),
    "crc32c": (4, crc(32, 0x1EDC6F41, 0xFFFFFFFF, True, 0xFFFFFFFF)),
    "adler": (4, zlib.adler32),
}


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


class Reader:
    def __init__(self, data, order="big"):
        self.data, self.at, self.order = data, 0, order

    def left(self):
        return len(self.data) - self.at

    def take(self, size):
        need(0 <= size <= self.left(), 2)
        self.at += size
        return self.data[self.at - size : self.at]

    def until(self, end):
        return self.take(self.data.find(end, self.at) - self.at), self.take(len(end))

    def int(self, width):
        """A width of 0 is a varint."""
        if width:
            return int.from_bytes(self.take(width), self.order)
        value = 0
        for shift in range(0, 35, 7):
            byte = self.int(1)
            value |= (byte & 127) << shift
            if byte < 128:
                return value
        raise Refused(2)

    def end(self):
        need(not self.left(), 2)


def open_socket(protocol):
    return _socket.socket(_socket.AF_INET, _socket.SOCK_DGRAM if protocol.udp else _socket.SOCK_STREAM)


def daemon(protocol, port):
    """`serve` gives the reply, which may be empty, or raises `Refused` to hang up."""
    listener = open_socket(protocol)
    listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
    listener.bind(("127.0.0.1", port))
    sessions = {}
    while protocol.udp:
        message, peer = listener.recvfrom(65535)
        try:
            reply = protocol.serve(sessions.setdefault(peer, {}), message)
        except Refused:
            continue
        if reply:
            listener.sendto(reply, peer)
    listener.listen(16)
    while True:
        for ready in select.select([listener, *sessions], [], [])[0]:
            if ready is listener:
                sessions[_socket.socket(fileno=listener._accept()[0])] = {"unread": b""}
                continue
            session = sessions[ready]
            try:
                more = ready.recv(65536)
                session["unread"] += more
                need(more and len(session["unread"]) < 100_000)
                while size := protocol.size(session["unread"]):
                    message, session["unread"] = session["unread"][:size], session["unread"][size:]
                    ready.sendall(protocol.serve(session, message))
            except (Refused, OSError):
                del sessions[ready]
                ready.close()


def client(protocol, port):
    link = open_socket(protocol)
    link.connect(("127.0.0.1", port))

    def ask(message):
        link.sendall(message)
        reply = b""
        while not reply or not (protocol.udp or protocol.size(reply)):
            more = link.recv(65536)
            need(more)
            reply += more
        return reply

    protocol.talk(ask)
