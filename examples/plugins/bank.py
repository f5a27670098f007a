"""A bank that takes signed orders, and its client: `bank.py serve|pay ADDRESS [scrambled]`.

ADDRESS is a TCP port on loopback, or the path of a SOCK_SEQPACKET socket. With `scrambled`, each byte is XORed with 0x5a.
"""

import hashlib
import os
import socket
import sys

KEY = b"example key"
MASK = 0x5A if "scrambled" in sys.argv else 0
# An account's first digit is its branch.
BRANCHES = ["north", "south", "east", "west", "centre", "harbour", "airport", "campus", "online"]


def signature(nonce: bytes, text: bytes) -> bytes:
    return hashlib.sha256(nonce + text + KEY).hexdigest()[:16].encode()


def say(link: socket.socket, line: bytes) -> None:
    link.sendall(bytes(byte ^ MASK for byte in line + b"\n"))


def hear(link: socket.socket) -> bytes:
    """One line, or nothing at the end or if it is too long."""
    line = b""
    while not line.endswith(b"\n"):
        more = link.recv(4096)
        if not more or len(line) > 4096:
            return b""
        line += bytes(byte ^ MASK for byte in more)
    return line.rstrip(b"\r\n")


def answer(nonce: bytes, line: bytes) -> bytes:
    text, space, given = line.rpartition(b" ")
    if given != signature(nonce, text + space):
        return b"REFUSED signature"
    words = text.split(b" ")
    if len(words) != 3 or not words[1].isdigit() or len(words[1]) != 12 or int(words[1]) % 97 != 1:
        return b"REFUSED account"
    if not words[2].removeprefix(b"-").isdigit() or len(words[2]) > 9 or int(words[2]) > 100:
        return b"REFUSED amount"
    # Two faults: there is no branch 9, and an amount may be negative.
    branch = BRANCHES[int(words[1][:1])]
    return b"PAID %s %d" % (branch.encode(), 100 - int(words[2]))


def serve(listener: socket.socket) -> None:
    listener.listen()
    while True:
        with listener.accept()[0] as link:
            nonce = os.urandom(8).hex().encode()
            try:
                say(link, b"HELLO " + nonce)
                while line := hear(link):
                    say(link, answer(nonce, line))
            except OSError:
                pass


def main() -> None:
    verb, where = sys.argv[1:3]
    address = ("127.0.0.1", int(where)) if where.isdigit() else where
    link = socket.socket() if where.isdigit() else socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    if verb == "serve":
        link.bind(address)
        serve(link)
    link.connect(address)
    nonce, text = hear(link).removeprefix(b"HELLO "), b"PAY 123456789092 30 "
    say(link, text + signature(nonce, text))
    sys.exit(0 if hear(link).startswith(b"PAID") else 1)


main()
