"""boofuzz on recorded conversations, with each field as the primitive that its manual would use.

Its logs and web page are off, it keeps no passing case, and it waits for no reply to a changed message. The daemon's
process is looked at after each case. Prints its cases and messages a second.
"""

import itertools
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import boofuzz  # type: ignore[import-not-found,import-untyped,unused-ignore]

NAMES = (f"field{number}" for number in itertools.count())


def number(data: bytes) -> Any:
    kind = {1: boofuzz.Byte, 2: boofuzz.Word, 4: boofuzz.DWord}[len(data)]
    return kind(next(NAMES), int.from_bytes(data), endian=">")


def text(data: bytes) -> Any:
    return boofuzz.String(next(NAMES), data.decode(), max_len=65535)


def sized(width: int, *fields: Any, **how: Any) -> list[Any]:
    name = next(NAMES)
    return [boofuzz.Size(next(NAMES), name, length=width, endian=">", **how), boofuzz.Block(name, children=fields)]


def mqtt(data: bytes) -> list[Any]:
    def with_length(body: bytes) -> bytes:
        digits = [len(body) >> shift & 127 for shift in range(0, max(1, len(body).bit_length()), 7)]
        return bytes(digit | 128 for digit in digits[:-1]) + bytes(digits[-1:]) + body

    # A string with its length, an integer of so many bytes, or the rest: for CONNECT, PUBLISH at QoS 1 and SUBSCRIBE.
    fields, rest = [], data[2:]
    for shape in {1: "s112s", 3: "s2r", 8: "2s1"}.get(data[0] >> 4, ""):
        size = 2 + int.from_bytes(rest[:2]) if shape == "s" else len(rest) if shape == "r" else int(shape)
        part, rest = rest[:size], rest[size:]
        fields += sized(2, text(part[2:])) if shape == "s" else [text(part) if shape == "r" else number(part)]
    return [number(data[:1]), boofuzz.Block(next(NAMES), children=fields, encoder=with_length)]


def resp(data: bytes) -> list[Any]:
    lines = data.split(b"\r\n")
    fields = [boofuzz.Delim(next(NAMES), "*"), text(lines[0][1:]), boofuzz.Static(next(NAMES), b"\r\n")]
    for word in lines[2::2]:
        size, block = sized(4, text(word), output_format="ascii")
        ends = [boofuzz.Static(next(NAMES), b"\r\n") for _ in range(2)]
        fields += [boofuzz.Delim(next(NAMES), "$"), size, ends[0], block, ends[1]]
    return fields


def dns(data: bytes) -> list[Any]:
    """One question, and an OPT record with one option."""
    fields, at = [number(data[at : at + 2]) for at in range(0, 12, 2)], 12
    while data[at]:
        fields += sized(1, text(data[at + 1 : at + 1 + data[at]]))
        at += 1 + data[at]
    for size in [1, 2, 2, 1, 2, 2, 4]:
        fields.append(number(data[at : at + size]))
        at += size
    return fields + sized(2, number(data[at + 2 : at + 4]), *sized(2, boofuzz.Bytes(next(NAMES), data[at + 6 :])))


def coap(data: bytes) -> list[Any]:
    """Options of under 13 bytes whose numbers are under 13 apart."""
    at = 4 + (data[0] & 15)
    fields = [number(data[:1]), number(data[1:2]), number(data[2:4]), boofuzz.Bytes(next(NAMES), data[4:at])]
    while at < len(data):
        value = data[at + 1 :] if data[at] == 255 else data[at + 1 : at + 1 + (data[at] & 15)]
        is_text = len(value) > 2 and value.isascii()
        fields += [number(data[at : at + 1]), text(value) if is_text else boofuzz.Bytes(next(NAMES), value)]
        at += 1 + len(value)
    return fields


FORMATS: dict[str, Callable[[bytes], list[Any]]] = {"mqtt": mqtt, "resp": resp, "dns": dns, "coap": coap}


def main() -> None:
    orders, counts = json.loads(sys.argv[1]), {"cases": 0, "messages": 0}
    kind = boofuzz.TCPSocketConnection if orders["transport"] == "tcp" else boofuzz.UDPSocketConnection
    connection = kind("127.0.0.1", orders["port"], recv_timeout=0.01)
    send = connection.send

    def counted(data: bytes) -> Any:
        counts["messages"] += 1
        return send(data)

    def after_case(**_: Any) -> None:
        counts["cases"] += 1
        if os.path.getsize(f"/proc/{orders['process']}/exe") and time.monotonic() - start >= orders["seconds"]:
            print(json.dumps({name: count / (time.monotonic() - start) for name, count in counts.items()}), flush=True)
            # boofuzz would catch an exception.
            os._exit(0)

    connection.send = counted
    session = boofuzz.Session(
        target=boofuzz.Target(connection),
        web_port=None,
        fuzz_loggers=[],
        db_filename=":memory:",
        fuzz_db_keep_only_n_pass_cases=1,
        restart_sleep_time=0,
        ignore_connection_reset=True,
        ignore_connection_aborted=True,
        post_test_case_callbacks=[after_case],
    )
    for steps in orders["conversations"]:
        before = session.root
        for step in (step.removeprefix("client:") for step in steps if step.startswith("client:")):
            data = step.encode().decode("unicode_escape").encode("latin-1")
            request = boofuzz.Request(next(NAMES), children=FORMATS[orders["format"]](data))
            if request.render() != data:
                sys.exit(f"boofuzz would send {request.render()!r} for {data!r}")
            session.connect(before, request)
            before = request
    start = time.monotonic()
    while True:
        session.fuzz()


if __name__ == "__main__":
    main()
