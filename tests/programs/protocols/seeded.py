"""A random protocol for each seed: a log-in, then a few requests. One value in one request is a fault, and the daemon
looks at it only once the frame, the checksum, the counter, the token and every length are right.
"""

import binascii
import os
import zlib

from common import CHECKSUMS, Reader, Refused, fault, need, varint

WORDS = b"alpha kitchen report.txt north-gate sensor7 blue maintenance oslo unit_42 thermostat".split()
VERBS = b"HELLO PUT SET STORE QUERY MOVE".split()
SPELLINGS = {
    "same": lambda token: token,
    "reversed": lambda token: token[::-1],
    "hex": binascii.hexlify,
    "decimal": lambda token: b"%d" % int.from_bytes(token, "big"),
    "base64": lambda token: binascii.b2a_base64(token, newline=False),
    "computed": lambda token: zlib.crc32(token + b"secret").to_bytes(4, "big"),
}


class Seeded:
    def __init__(self, seed):
        self.state, pick = seed, self.pick
        self.udp = pick([False, False, True])
        self.framing = pick(["length"] * 5 + ["slip", "text"] + ["bare"] * (3 * self.udp))
        self.order = pick(["big", "little"])
        self.width, self.inner = pick([1, 2, 2, 2, 3, 4, 4, 0]), pick([1, 1, 2, 2, 4, 0])
        self.counts = pick(["body", "body", "rest", "all"]) if self.width else "body"
        self.checksum = pick([*CHECKSUMS, None, None])
        self.sum_at, self.covers = pick(["end", "end", "header"]), pick(["all", "all", "no magic", "body"])
        self.magic = bytes(pick(range(1, 256)) for _ in range(pick([0, 1, 2, 2, 4])))
        self.header = self.shuffled(["type"] + ["counter"] * pick([0, 1]) + ["flags"] * pick([0, 1]))
        if self.framing == "length":
            self.header.insert(pick(range(len(self.header) + 1)), "length")
        self.token, self.token_size = pick([None, "same", "same", *SPELLINGS]), pick([2, 4, 4, 8, 16])
        self.nesting = pick(["flat", "tlv", "nested", "list", "block", "zlib", "base64"])
        self.refusal = pick(["status", "status", "close", "silence"])
        self.fault = pick(["long", "long", "long", "zero", "huge", "percent", "empty"])
        if self.framing == "text":
            self.nesting, self.separator = pick(["words", "sized", "keys"]), pick([b" ", b",", b"|"])
            self.token = self.token and pick(["hex", "decimal", "base64"])
        if self.token == "decimal":
            self.token_size = min(self.token_size, 8)
        self.limit, self.types = pick([24, 32, 64, 100, 128]), self.shuffled(range(1, 100))[:6]
        if self.width != 1 and self.inner != 1:
            self.limit = pick([self.limit, 256, 1000])
        # A field is a width, or "text" with a length, or "nul" with a terminator.
        kinds = [[pick(["text", "text", "nul"]), pick([1, 2, 4])] for _ in range(pick([2, 3, 4]))]
        self.requests = [self.shuffled(two + [pick(["text", 1, 2, 4])] * pick([0, 1, 2])) for two in kinds]
        self.values = [[self.value(field) for field in fields] for fields in self.requests]
        self.faulty = pick(range(1, len(self.requests)))
        is_number = self.fault in ("zero", "huge")
        self.place = pick([at for at, it in enumerate(self.requests[self.faulty]) if isinstance(it, int) == is_number])

    def pick(self, choices):
        self.state = (self.state + 0x9E3779B97F4A7C15) % 2**64
        mixed = (self.state ^ self.state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        return choices[((mixed ^ mixed >> 27) * 0x94D049BB133111EB % 2**64 >> 32) % len(choices)]

    def shuffled(self, items):
        return sorted(items, key=lambda _: self.pick(range(1000)))

    def value(self, field):
        return self.pick(range(1, self.pick([10, 100, 256**field // 4]))) if field in (1, 2, 4) else self.pick(WORDS)

    def describe(self):
        traits = ["udp" if self.udp else "tcp", self.framing]
        if self.framing == "length":
            traits.append(f"{self.width or 'varint'}/{self.counts}")
        if self.framing != "text":
            traits += [self.order, f"inner={self.inner or 'varint'}"]
        place = "" if self.framing == "text" or not self.checksum else f"/{self.sum_at}/{self.covers}"
        traits += [f"checksum={self.checksum}{place}", f"token={self.token}", self.nesting, self.refusal]
        return " ".join([*traits, f"fault={self.fault}" + f">{self.limit}" * (self.fault == "long")])

    def int(self, value, width):
        return value.to_bytes(width, self.order) if width else varint(value)

    def sized(self, data):
        return self.int(len(data), self.inner) + data

    # The frame.

    def sum_size(self):
        return CHECKSUMS[self.checksum][0] if self.checksum else 0

    def overhead(self, before, width):
        """What the length counts beside the body, when so many bytes come before it."""
        after = len(self.header) - self.header.index("length") - 1 + self.sum_size()
        return {"body": 0, "rest": after, "all": before + width + after}[self.counts]

    def frame(self, kind, counter, body, flags=0):
        head = self.magic
        for field in self.header:
            if field == "length":
                head += self.int(len(body) + self.overhead(len(head), self.width), self.width)
            else:
                head += bytes([{"type": kind, "counter": counter & 255, "flags": flags}[field]])
        check = b""
        if self.checksum:
            room = bytes(self.sum_size() * (self.sum_at == "header" and self.covers == "all"))
            covered = {"all": head + room, "no magic": head[len(self.magic) :], "body": b""}[self.covers] + body
            check = self.int(CHECKSUMS[self.checksum][1](covered), self.sum_size())
        return head + check + body if self.sum_at == "header" else head + body + check

    def unframe(self, message):
        reader = Reader(message, self.order)
        need(reader.take(len(self.magic)) == self.magic)
        head = {field: reader.int(self.width if field == "length" else 1) for field in self.header}
        rest = reader.take(reader.left())
        need(len(rest) >= self.sum_size())
        body = rest[self.sum_size() :] if self.sum_at == "header" else rest[: len(rest) - self.sum_size()]
        try:
            need(self.frame(head["type"], head.get("counter", 0), body, head.get("flags", 0)) == message, 3)
        except OverflowError:
            raise Refused(2) from None
        return head["type"], head.get("counter"), body

    def size(self, data):
        if self.framing != "length":
            return data.find(b"\n" if self.framing == "text" else b"\xc0") + 1
        reader, before = Reader(data, self.order), len(self.magic) + self.header.index("length")
        try:
            reader.take(before)
            body = reader.int(self.width) - self.overhead(before, reader.at - before)
        except Refused:
            return 0
        need(0 <= body < 70_000)
        size = reader.at + len(self.header) - self.header.index("length") - 1 + self.sum_size() + body
        return size if size <= len(data) else 0

    def pack(self, kind, counter, body):
        if self.framing == "text":
            line = body if kind is None else self.separator.join([VERBS[kind], body])
            check = b"*%0*X" % (2 * self.sum_size(), CHECKSUMS[self.checksum][1](line)) if self.checksum else b""
            return line + check + b"\r\n"
        message = self.frame(0x80 if kind is None else self.types[kind], counter, body)
        if self.framing == "slip":
            return message.replace(b"\xdb", b"\xdb\xdd").replace(b"\xc0", b"\xdb\xdc") + b"\xc0"
        return message

    def unpack(self, message):
        """Gives the number of the request, or `None` for a reply; the counter; and the body."""
        if self.framing == "text":
            line = message[: -2 - (2 * self.sum_size() + 1) * bool(self.checksum)]
            need(self.pack(None, 0, line) == message, 3)
            verb, _, rest = line.partition(self.separator)
            return (VERBS.index(verb), None, rest) if verb in VERBS else (None, None, line)
        if self.framing == "slip":
            need(message.endswith(b"\xc0"))
            message = message[:-1].replace(b"\xdb\xdc", b"\xc0").replace(b"\xdb\xdd", b"\xdb")
        kind, counter, body = self.unframe(message)
        return self.types.index(kind) if kind in self.types else None, counter, body

    # The body.

    def put(self, fields, values):
        if self.framing == "text":
            spell = {"words": b"%s", "sized": b"%d:%s", "keys": b"k%d=%s"}[self.nesting]
            words = [it if isinstance(it, bytes) else b"%d" % it for it in values]
            marks = [{"words": (), "sized": (len(it),), "keys": (at,)}[self.nesting] for at, it in enumerate(words)]
            return self.separator.join(spell % (*mark, word) for mark, word in zip(marks, words))
        bare = [it if isinstance(it, bytes) else self.int(it, field) for field, it in zip(fields, values)]
        if self.nesting in ("tlv", "nested"):
            items = b"".join(bytes([0x11 + at]) + self.sized(it) for at, it in enumerate(bare))
            return items if self.nesting == "tlv" else b"\x21" + self.sized(b"\x22" + self.sized(items))
        if self.nesting == "list":
            return bytes([len(bare)]) + b"".join(map(self.sized, bare))
        flat = b"".join(self.sized(it) if of == "text" else it + b"\0" * (of == "nul") for of, it in zip(fields, bare))
        if self.nesting == "flat":
            return flat
        return self.sized({"block": bytes, "zlib": zlib.compress, "base64": SPELLINGS["base64"]}[self.nesting](flat))

    def get_words(self, fields, body):
        words, values = body.split(self.separator), []
        need(len(words) == len(fields), 2)
        for at, (field, word) in enumerate(zip(fields, words)):
            if self.nesting != "words":
                mark, _, word = word.partition(b":" if self.nesting == "sized" else b"=")
                need(mark == (b"%d" % len(word) if self.nesting == "sized" else b"k%d" % at), 2)
            need(field not in (1, 2, 4) or (word.isdigit() and len(word) < 20), 2)
            values.append(int(word) if field in (1, 2, 4) else word)
        return values

    def get(self, fields, body):
        if self.framing == "text":
            return self.get_words(fields, body)
        reader, values = Reader(body, self.order), []
        for tag in {"nested": [0x21, 0x22], "block": [0], "zlib": [0], "base64": [0]}.get(self.nesting, []):
            need(not tag or reader.int(1) == tag, 2)
            content = reader.take(reader.int(self.inner))
            reader.end()
            try:
                decode = {"zlib": zlib.decompress, "base64": binascii.a2b_base64}.get(self.nesting, bytes)
                reader = Reader(decode(content), self.order)
            except (zlib.error, binascii.Error):
                raise Refused(2) from None
        need(self.nesting != "list" or reader.int(1) == len(fields), 2)
        for at, field in enumerate(fields):
            need(self.nesting not in ("tlv", "nested") or reader.int(1) == 0x11 + at, 2)
            if field == "text" or self.nesting in ("tlv", "nested", "list"):
                value = reader.take(reader.int(self.inner))
            else:
                value = reader.until(b"\0")[0] if field == "nul" else reader.take(field)
            need(field not in (1, 2, 4) or len(value) == field, 2)
            values.append(int.from_bytes(value, self.order) if field in (1, 2, 4) else value)
        reader.end()
        return values

    def ticket(self, token):
        """The token as a request carries it."""
        if not self.token:
            return b""
        spelled = SPELLINGS[self.token](token)
        if self.framing == "text":
            return spelled + self.separator
        return self.sized(spelled) if self.token in ("decimal", "base64") else spelled

    # The two programs.

    def reply(self, counter, status, token=b""):
        if self.framing == "text":
            return self.pack(None, 0, b"ERR %d" % status if status else b"OK " + (token.hex().encode() or b"done"))
        return self.pack(None, counter, bytes([status]) + token)

    def serve(self, session, message):
        counter = None
        try:
            kind, counter, body = self.unpack(message)
            need(kind is not None and kind < len(self.requests), 4)
            session["next"] = session.get("next", 1) if kind else 1
            need(counter in (None, session["next"] & 255), 5)
            ticket = self.ticket(session.get("token", b"")) if kind else b""
            need(not kind or ("token" in session and body.startswith(ticket)), 6)
            values = self.get(self.requests[kind], body[len(ticket) :])
        except Refused as refusal:
            need(self.refusal != "close")
            return self.reply(counter or 0, refusal.args[0]) if self.refusal == "status" else b""
        session["next"] += 1
        if kind == self.faulty:
            fault(self.is_fault(self.requests[kind][self.place], values[self.place]))
        if not kind:
            session["token"] = os.urandom(self.token_size if self.token else 0)
        return self.reply(counter or 0, 0, b"" if kind else session["token"])

    def is_fault(self, field, value):
        if self.fault in ("zero", "huge"):
            return value == 0 if self.fault == "zero" else value >= 256**field - 2
        return {"long": len(value) > self.limit, "percent": b"%n" in value, "empty": not value}[self.fault]

    def talk(self, ask):
        ticket = b""
        for kind, (fields, values) in enumerate(zip(self.requests, self.values)):
            body = self.unpack(ask(self.pack(kind, kind + 1, ticket + self.put(fields, values))))[2]
            need(body.startswith(b"OK" if self.framing == "text" else b"\0"))
            if not kind and self.token:
                ticket = self.ticket(bytes.fromhex(body[3:].decode()) if self.framing == "text" else body[1:])
