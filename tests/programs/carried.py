"""A daemon and its client that exchange lines over any transport. Each aborts on a line that ends in BOOM.

An address is tcp:PORT, udp:PORT, unix:PATH, dgram:PATH or tty:PATH. The daemon answers `OK`, and tells what it knows of
the TLS connection in answer to `WHO`. The client sends its words as lines, and fails unless each is answered.
"""

import argparse
import contextlib
import os
import socket
import ssl
import sys
import termios
from collections.abc import Callable

LONGEST = 1 << 18
Read = Callable[[int], bytes]


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("role", choices=["daemon", "client"])
    parser.add_argument("address")
    parser.add_argument("words", nargs="*")
    parser.add_argument("--tls", action="store_true", help="from the first byte, and not only after STARTTLS")
    parser.add_argument("--greeting", action="store_true", help="the daemon speaks first")
    parser.add_argument("--cert")
    parser.add_argument("--key")
    parser.add_argument("--ca", help="check the other end's certificate")
    parser.add_argument("--name", default="localhost", help="the name that the client asks for")
    parser.add_argument("--alpn", default="")
    parser.add_argument("--chosen", help="the client fails unless it is told this protocol")
    parser.add_argument("--nameless", action="store_true", help="the client binds no name to its datagram socket")
    return parser.parse_intermixed_args()


def checked(line: bytes) -> bytes:
    if line.endswith(b"BOOM\n"):
        os.abort()
    return line


def read_line(read: Read) -> bytes:
    """Byte by byte, so that nothing after STARTTLS is taken. Empty at the end of the stream."""
    line = b""
    while not line.endswith(b"\n"):
        byte = read(1)
        if not byte:
            return b""
        line += byte
    return checked(line)


def make_socket(address: str) -> tuple[socket.socket, str | tuple[str, int]]:
    kind, place = address.split(":", 1)
    style = socket.SOCK_DGRAM if kind in ("udp", "dgram") else socket.SOCK_STREAM
    if kind in ("tcp", "udp"):
        return socket.socket(socket.AF_INET, style), ("127.0.0.1", int(place))
    return socket.socket(socket.AF_UNIX, style), "\0" + place[1:] if place.startswith("@") else place


def make_context(options: argparse.Namespace) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if options.role == "daemon" else ssl.PROTOCOL_TLS_CLIENT)
    if options.cert:
        context.load_cert_chain(options.cert, options.key)
    if options.ca:
        context.load_verify_locations(options.ca)
        context.verify_mode = ssl.CERT_REQUIRED
    if options.alpn:
        context.set_alpn_protocols(options.alpn.split(","))
    return context


def open_line(address: str) -> int:
    line = os.open(address.removeprefix("tty:"), os.O_RDWR | os.O_NOCTTY)
    termios.tcflush(line, termios.TCIFLUSH)
    return line


class Daemon:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.name: str | None = None
        self.context = make_context(options)
        self.context.sni_callback = self.note_name

    def note_name(self, _peer: object, name: str | None, _context: object) -> None:
        self.name = name

    def run(self) -> None:
        if self.options.address.startswith("tty:"):
            line = open_line(self.options.address)
            print("listening", flush=True)
            while read_line(lambda size: os.read(line, size)):
                os.write(line, b"OK\n")
            return
        listener, place = make_socket(self.options.address)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(place)
        if listener.type == socket.SOCK_STREAM:
            listener.listen()
        print("listening", flush=True)
        while True:
            with contextlib.suppress(OSError):
                if listener.type == socket.SOCK_STREAM:
                    self.serve(listener.accept()[0])
                else:
                    datagram, sender = listener.recvfrom(LONGEST)
                    listener.sendto(checked(datagram) and b"OK\n", sender)

    def serve(self, peer: socket.socket) -> None:
        try:
            if self.options.tls:
                peer = self.context.wrap_socket(peer, server_side=True)
            if self.options.greeting:
                peer.sendall(b"HELLO\n")
            while line := read_line(peer.recv):
                if isinstance(peer, ssl.SSLSocket):
                    peer.sendall(self.describe(peer) if line == b"WHO\n" else b"OK done\n")
                elif line == b"STARTTLS now\n":
                    peer.sendall(b"OK\n")
                    peer = self.context.wrap_socket(peer, server_side=True)
                else:
                    peer.sendall(b"NO\n" if self.options.cert else b"OK\n")
        finally:
            peer.close()

    def describe(self, peer: ssl.SSLSocket) -> bytes:
        subject = (peer.getpeercert() or {}).get("subject")
        client = subject[0][0][1] if subject else None
        facts = f"name={self.name} alpn={peer.selected_alpn_protocol()} client={client} {peer.version()}"
        print("resumed" if peer.session_reused else "new", flush=True)
        return f"YOU {facts}\n".encode()


def upgrade(peer: socket.socket, options: argparse.Namespace) -> socket.socket:
    secure = make_context(options).wrap_socket(peer, server_hostname=options.name)
    if options.chosen and secure.selected_alpn_protocol() != options.chosen:
        sys.exit(f"the protocol is {secure.selected_alpn_protocol()}")
    return secure


def client(options: argparse.Namespace) -> bool:
    lines = [f"{word}\n".encode() for word in options.words]
    if options.address.startswith("tty:"):
        tty = open_line(options.address)
        return all(os.write(tty, line) and read_line(lambda size: os.read(tty, size)) for line in lines)
    peer, place = make_socket(options.address)
    if options.address.startswith("dgram:") and not options.nameless:
        peer.bind("")
    peer.connect(place)
    if peer.type == socket.SOCK_DGRAM:
        return all(peer.send(line) and peer.recv(LONGEST) for line in lines)
    if options.tls:
        peer = upgrade(peer, options)
    if options.greeting and not read_line(peer.recv):
        return False
    for line in lines:
        peer.sendall(line)
        reply = read_line(peer.recv)
        if not reply or reply == b"NO\n":
            return False
        if line == b"STARTTLS now\n":
            peer = upgrade(peer, options)
    return True


if __name__ == "__main__":
    given = parse()
    if given.role == "daemon":
        Daemon(given).run()
    else:
        sys.exit(0 if client(given) else 1)
