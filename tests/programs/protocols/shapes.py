"""Ten protocols of other shapes than `seeded` makes. Each has one fault, behind all its checks."""

import binascii
import os
import struct
import zlib

from common import CHECKSUMS, Reader, Refused, crc, fault, need, xor


class Shape:
    udp = False

    def describe(self):
        return self.__doc__


def up_to(data, end):
    return data.find(end) + len(end) if end in data else 0


def whole(data, size):
    return size if size <= len(data) else 0


def number(digits):
    need(digits.isdigit() and len(digits) < 20)
    return int(digits)


class Netstring(Shape):
    """netstrings inside a netstring, with a session word; a long key"""

    def wrap(self, *items):
        return b"".join(b"%d:%s," % (len(item), item) for item in items)

    def unwrap(self, data):
        reader, items = Reader(data), []
        while reader.left():
            items.append(reader.take(number(reader.until(b":")[0])))
            need(reader.take(1) == b",")
        return items

    def size(self, data):
        return b":" in data and whole(data, up_to(data, b":") + number(data.split(b":")[0]) + 1)

    def serve(self, session, message):
        match self.unwrap(self.unwrap(message)[0]):
            case [b"open", _]:
                session["word"] = os.urandom(5).hex().encode()
                return self.wrap(self.wrap(b"ready", session["word"]))
            case [b"store", word, key, _] if word == session.get("word"):
                fault(len(key) > 150)
                return self.wrap(self.wrap(b"stored"))
        return self.wrap(self.wrap(b"no"))

    def talk(self, ask):
        word = self.unwrap(self.unwrap(ask(self.wrap(self.wrap(b"open", b"ledger"))))[0])[1]
        need(b"stored" in ask(self.wrap(self.wrap(b"store", word, b"balance", b"1200 crowns"))))


class Tagged(Shape):
    """tag=value pairs with a body length and a decimal sum, as in FIX; a quantity of zero"""

    def pack(self, body):
        head = b"8=TRD.1\x019=%d\x01%s" % (len(body), body)
        return head + b"10=%03d\x01" % (sum(head) % 256)

    def size(self, data):
        return b"\x0110=" in data and whole(data, up_to(data, b"\x0110=") + 4)

    def serve(self, session, message):
        body = message.split(b"\x01", 2)[-1][:-7]
        if self.pack(body) != message:
            return self.pack(b"35=3\x0158=garbled\x01")
        tags = dict(pair.partition(b"=")[::2] for pair in body.split(b"\x01"))
        session["open"] = session.get("open") or tags.get(b"35") == b"A"
        fault(session["open"] and tags.get(b"35") == b"D" and tags.get(b"38") == b"0")
        return self.pack(b"35=8\x0139=0\x01")

    def talk(self, ask):
        for body in (b"35=A\x0149=desk4\x01108=30\x01", b"35=D\x0111=order-a\x0155=TIMBER\x0138=250\x01"):
            need(b"35=8" in ask(self.pack(body)))


class TwoSums(Shape):
    """a CRC-8 of the header and a CRC-32 of the payload, both ahead of it; an index past a table"""

    def pack(self, kind, payload):
        head = struct.pack("<2sBHI", b"\xeb\x90", kind, len(payload), zlib.crc32(payload))
        return head + bytes([CHECKSUMS["crc8"][1](head)]) + payload

    def size(self, data):
        return whole(data, 10 + int.from_bytes(data[3:5], "little"))

    def serve(self, session, message):
        kind, payload = message[2], message[10:]
        need(self.pack(kind, payload) == message)
        fault(kind == 7 and len(payload) > 6 and int.from_bytes(payload[4:6], "little") >= 0x8000)
        return self.pack(0x80 | kind, b"\0")

    def talk(self, ask):
        ask(self.pack(1, b"ground station"))
        ask(self.pack(7, struct.pack("<IH", 0x51A3C2D9, 12) + b"gyro"))


class Headers(Shape):
    """header lines, a blank line and a counted body, with a session header; a long body"""

    def pack(self, first, headers, body=b""):
        return b"%s\r\n%sSize: %d\r\n\r\n%s" % (first, headers, len(body), body)

    def headers(self, message):
        return dict(line.partition(b": ")[::2] for line in message.split(b"\r\n\r\n")[0].split(b"\r\n"))

    def size(self, data):
        head = up_to(data, b"\r\n\r\n")
        return head and whole(data, head + number(self.headers(data).get(b"Size", b"")))

    def serve(self, session, message):
        if message.startswith(b"ATTACH "):
            session["id"] = b"%d" % int.from_bytes(os.urandom(4), "big")
            return self.pack(b"CAM/1 ok", b"Session: %s\r\n" % session["id"])
        if not message.startswith(b"LABEL ") or self.headers(message).get(b"Session", 0) != session.get("id"):
            return self.pack(b"CAM/1 denied", b"")
        fault(len(message) - up_to(message, b"\r\n\r\n") > 512)
        return self.pack(b"CAM/1 ok", b"")

    def talk(self, ask):
        session = self.headers(ask(self.pack(b"ATTACH yard CAM/1", b"Agent: viewer\r\n")))[b"Session"]
        need(b"ok" in ask(self.pack(b"LABEL yard CAM/1", b"Session: %s\r\n" % session, b"east fence, night")))


class Chunks(Shape):
    """a datagram of chunks, each with a name, a length, padding and a CRC; a long name"""

    udp = True

    def pack(self, *chunks):
        def chunk(name, data):
            padded = name + struct.pack(">H", len(data)) + data + bytes(-len(data) % 4)
            return padded + struct.pack(">H", CHECKSUMS["ccitt"][1](padded))

        return b"\x89CK" + bytes([len(chunks)]) + b"".join(chunk(*it) for it in chunks)

    def serve(self, session, message):
        reader, chunks = Reader(message[4:]), []
        while reader.left():
            chunks.append((reader.take(4), reader.take(reader.int(2))))
            reader.take(-len(chunks[-1][1]) % 4 + 2)
        need(len(chunks) < 256 and self.pack(*chunks) == message)
        fault(len(dict(chunks).get(b"name", b"")) > 80)
        return self.pack((b"done", bytes([len(chunks)])))

    def talk(self, ask):
        ask(self.pack((b"unit", b"\0\0\x04\xd2"), (b"name", b"boiler room"), (b"note", b"checked")))


class Json(Shape):
    """JSON behind a length and a CRC-32, with a token in a member; a negative count"""

    def pack(self, text):
        return struct.pack(">II", len(text), zlib.crc32(text)) + text

    def size(self, data):
        return whole(data, 8 + int.from_bytes(data[:4], "big"))

    def serve(self, session, message):
        import json

        need(self.pack(message[8:]) == message)
        try:
            request = json.loads(message[8:])
        except (ValueError, RecursionError):
            request = None
        match request:
            case {"op": "login", "user": str()}:
                session["key"] = binascii.b2a_base64(os.urandom(9), newline=False).decode()
                return self.pack(b'{"ok":true,"key":"%s"}' % session["key"].encode())
            case {"op": "page", "key": str(key), "range": {"count": int(count)}} if key == session.get("key"):
                fault(count < 0)
                return self.pack(b'{"ok":true}')
        return self.pack(b'{"ok":false}')

    def talk(self, ask):
        key = ask(self.pack(b'{"op":"login","user":"auditor"}'))[8:].split(b'"')[5]
        need(b"true" in ask(self.pack(b'{"op":"page","key":"%s","range":{"from":40,"count":20}}' % key)))


class Doubled(Shape):
    """DLE framing with doubled escapes, and an xor after the end mark; a long text"""

    def pack(self, content):
        return b"\x10\x02" + content.replace(b"\x10", b"\x10\x10") + b"\x10\x03" + bytes([xor(content)])

    def size(self, data):
        at = 2
        while at < len(data) and data[at : at + 2] != b"\x10\x03":
            at += 1 + (data[at] == 0x10)
        return whole(data, at + 3)

    def serve(self, session, message):
        content = message[2:-3].replace(b"\x10\x10", b"\x10")
        if self.pack(content) != message:
            return self.pack(b"\x15")
        fault(content[:1] == b"\x42" and len(content) > 90)
        return self.pack(b"\x06")

    def talk(self, ask):
        for content in (b"\x01\x10\x00", b"\x42\x01PUMP TWO READY", b"\x09\x00\x64"):
            need(ask(self.pack(content)) == self.pack(b"\x06"))


class Table(Shape):
    """a header of offsets and lengths into a heap of strings, and a word sum; a long second string"""

    udp = True

    def pack(self, kind, *strings):
        at, table = 8 + 4 * len(strings), b""
        for string in strings:
            table, at = table + struct.pack("<HH", at, len(string)), at + len(string)
        rest = struct.pack("<BBH", kind, len(strings), at) + table + b"".join(strings)
        return b"TB" + struct.pack(">H", CHECKSUMS["internet"][1](rest)) + rest

    def serve(self, session, message):
        reader = Reader(message[4:], "little")
        kind, count, _ = reader.int(1), reader.int(1), reader.int(2)
        strings = [message[reader.int(2) :][: reader.int(2)] for _ in range(count)]
        need(sum(map(len, strings)) < 60_000 and self.pack(kind, *strings) == message)
        fault(kind == 3 and count == 3 and len(strings[1]) > 64)
        return self.pack(0x80, b"fine")

    def talk(self, ask):
        ask(self.pack(1, b"workshop"))
        ask(self.pack(3, b"plant", b"operator7", b"terminal-east"))


class Words(Shape):
    """a length in 32-bit words, attributes padded to four bytes, and a cookie; a long attribute"""

    def pack(self, kind, attributes):
        body = b"".join(struct.pack(">HH", tag, 4 + len(it)) + it + bytes(-len(it) % 4) for tag, it in attributes)
        return struct.pack(">BBH", 0x40, kind, len(body) // 4) + body

    def size(self, data):
        return whole(data, 4 + 4 * int.from_bytes(data[2:4], "big"))

    def serve(self, session, message):
        reader, attributes = Reader(message[4:]), []
        while reader.left():
            attributes.append((reader.int(2), reader.take(reader.int(2) - 4)))
            reader.take(-len(attributes[-1][1]) % 4)
        need(self.pack(message[1], attributes) == message)
        if message[1] == 1:
            session["cookie"] = os.urandom(6)
            return self.pack(0x81, [(9, session["cookie"])])
        if dict(attributes).get(9, 0) != session.get("cookie"):
            return self.pack(0xFF, [])
        fault(len(dict(attributes).get(6, b"")) > 200)
        return self.pack(0x82, [])

    def talk(self, ask):
        cookie = ask(self.pack(1, [(2, b"relay")]))[8:14]
        need(ask(self.pack(2, [(9, cookie), (6, b"realm.test"), (13, b"\0\0\x0e\x10")]))[1] == 0x82)


class HexLines(Shape):
    """lines of hex digits with a count, an address and a CRC of its own; an address that wraps"""

    own = staticmethod(crc(16, 0x5935, 0xFFFF, False, 0))

    def pack(self, kind, address, data):
        record = struct.pack(">BHB", len(data), address, kind) + data
        return b":" + (record + struct.pack(">H", self.own(record))).hex().upper().encode() + b"\r\n"

    def size(self, data):
        return up_to(data, b"\n")

    def serve(self, session, message):
        try:
            reader = Reader(binascii.unhexlify(message[1:-2]))
            size, address, kind = reader.int(1), reader.int(2), reader.int(1)
            need(self.pack(kind, address, reader.take(size)) == message)
        except (Refused, binascii.Error):
            return b"?\r\n"
        fault(kind == 0 and address + size > 0x10000)
        return b"+\r\n"

    def talk(self, ask):
        records = [(4, 0, b"\x08\0"), (0, 0x1200, b"firmware"), (0, 0x1208, b"\x21\x46\x01\x36\xc7"), (1, 0, b"")]
        for record in records:
            need(ask(self.pack(*record)) == b"+\r\n")


SHAPES = {it.__name__.lower(): it for it in Shape.__subclasses__()}
