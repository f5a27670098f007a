"""What the parts of the benchmark share: the daemons, and running midfuzz and its peers on one core."""

import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Row = dict[str, object]
HERE = Path(__file__).resolve().parent
CORES = sorted(os.sched_getaffinity(0))
NO_AFL_FUSS = "AFL_QUIET AFL_NO_UI AFL_NO_AFFINITY AFL_SKIP_CPUFREQ AFL_I_DONT_CARE_ABOUT_MISSING_CRASHES"
os.environ.update(dict.fromkeys(NO_AFL_FUSS.split(), "1"))


@dataclass(frozen=True)
class Daemon:
    program: str
    arguments: str
    transport: str
    format: str
    clients: tuple[str, ...]


# A changed message must not make redis call out, load code, or stop because it was told to.
RENAMED = ["REPLICAOF", "SLAVEOF", "MIGRATE", "CONFIG", "MODULE", "DEBUG", "SHUTDOWN"]
DIG = "dig -r @127.0.0.1 -p {port} +tries=1"
DAEMONS = {
    "mosquitto": Daemon(
        "mosquitto",
        "-p {port}",
        "tcp",
        "mqtt",
        (
            "mosquitto_pub -h 127.0.0.1 -p {port} -i sensor -t a/b -m hi -q 1",
            "mosquitto_sub -h 127.0.0.1 -p {port} -i listener -t a/# -q 1 -E",
        ),
    ),
    "redis": Daemon(
        "redis-server",
        "--port {port} --bind 127.0.0.1 --dir {dir} --save ''" + "".join(f" --rename-command {it} ''" for it in RENAMED),
        "tcp",
        "resp",
        ("redis-cli -p {port} SET greeting hello",),
    ),
    "dnsmasq": Daemon(
        "dnsmasq",
        "--no-daemon --conf-file=/dev/null --port={port} --listen-address=127.0.0.1 --bind-interfaces --no-resolv "
        "--no-hosts --address=/example.test/127.0.0.1 --txt-record=example.test,hello",
        "udp",
        "dns",
        (f"{DIG} www.example.test A", f"{DIG} example.test TXT"),
    ),
    "libcoap3": Daemon(
        "coap-server-notls",
        "-A 127.0.0.1 -p {port}",
        "udp",
        "coap",
        (
            "coap-client-notls -m get coap://127.0.0.1:{port}/.well-known/core?rt=ticks",
            "coap-client-notls -m put -t text/plain -e hello coap://127.0.0.1:{port}/example_data",
        ),
    ),
}


def pinned(command: Sequence[object], cores: int = 1) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, CORES[:cores])), *map(str, command)]


def output(command: Sequence[object], **env: str) -> str:
    """Ends the benchmark if the command fails."""
    words = list(map(str, command))
    ran = subprocess.run(words, capture_output=True, text=True, errors="replace", env=os.environ | env, check=False)
    if ran.returncode != 0:
        sys.exit(f"{shlex.join(words)} ended with {ran.returncode}\n{ran.stdout[-2000:]}{ran.stderr[-2000:]}")
    return ran.stdout


def delivered(summary: dict[str, Any]) -> float:
    return float((summary["pass"] + summary["fail"]) / summary["seconds"])


def steps(recording: Path) -> list[list[str]]:
    """For each conversation, its messages as `client:BYTES` or `server:BYTES`, escaped as the recording has them."""

    def walk(node: Any) -> Iterator[str]:
        if isinstance(node, dict) and isinstance(node.get("what"), dict) and "data" in node["what"]:
            yield f"{node['by']}:{node['what']['data']}"
        elif isinstance(node, dict | list):
            for child in node.values() if isinstance(node, dict) else node:
                yield from walk(child)

    return [list(walk(json.loads(file.read_text()))) for file in sorted(recording.glob("recordings/*.json"))]


@dataclass
class Stage:
    scratch: Path
    seconds: int
    only: list[str] | None
    built: dict[str, Path] = field(default_factory=dict)

    @property
    def peer_seconds(self) -> int:
        """A peer's rate is steady, and has no closing wait to be spread over its run."""
        return max(2, self.seconds // 4)

    def daemons(self, *names: str) -> list[tuple[str, Daemon]]:
        return [(name, DAEMONS[name]) for name in names if not self.only or name in self.only]

    def folder(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self.scratch))

    def build(self, name: str, *words: object) -> Path:
        if name not in self.built:
            self.built[name] = self.scratch / name
            output([*words, "-O2", "-g", "-Wall", "-Wextra", "-Werror", "-o", self.built[name]])
        return self.built[name]

    def flags(self, daemon: Daemon, program: object = None) -> list[object]:
        target, address = f"{program or daemon.program} {daemon.arguments}", f"{daemon.transport}://127.0.0.1:{{port}}"
        return ["--target", target, "--connect", address, "--format", daemon.format]

    def record(self, daemon: Daemon, clients: Sequence[str]) -> Path:
        out, named = self.folder("recording") / "it", [word for client in clients for word in ("--client", client)]
        output([os.environ["MIDFUZZ"], "record", *self.flags(daemon), *named, "--out", out])
        return out

    def command(self, *flags: object, jobs: int = 1) -> list[str]:
        run = [os.environ["MIDFUZZ"], "run", *flags, "--jobs", jobs, "--json", "--out", self.folder("run") / "it"]
        return pinned(run, jobs)

    def midfuzz(self, *flags: object, jobs: int = 1, seconds: int = 0, **env: str) -> dict[str, Any]:
        command = self.command(*flags, "--time", f"{seconds or self.seconds}s", jobs=jobs)
        summary: dict[str, Any] = json.loads(output(command, **env))
        return summary

    def boofuzz(self, daemon: Daemon, port: int, process: int, recording: Path, seconds: int) -> dict[str, float]:
        orders = {"format": daemon.format, "transport": daemon.transport, "port": port, "process": process}
        orders |= {"seconds": seconds, "conversations": steps(recording)}
        rates: dict[str, float] = json.loads(output(pinned([sys.executable, "-B", HERE / "peer.py", json.dumps(orders)])))
        return rates

    def afl(self, sample: bytes, *command: object) -> float:
        folder = self.folder("afl")
        (folder / "seeds").mkdir()
        (folder / "seeds/sample").write_bytes(sample)
        flags = ["-i", folder / "seeds", "-o", folder / "out", "-V", self.peer_seconds * 2, "-G", 256]
        with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
            output(pinned(["afl-fuzz", *flags, "--", *command]), AFL_TMPDIR=memory)
        lines = (folder / "out/default/fuzzer_stats").read_text().splitlines()
        return next(float(line.split(":")[1]) for line in lines if line.startswith("execs_per_sec"))

    @contextmanager
    def serving(self, daemon: Daemon, program: object = None, **env: str) -> Iterator[tuple[int, int]]:
        """Runs a daemon on the first core. Gives its port and its process id once it listens."""
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        arguments = shlex.split(daemon.arguments.format(port=port, dir=self.folder("daemon")))
        command, quiet = pinned([program or daemon.program, *arguments]), subprocess.DEVNULL
        with subprocess.Popen(command, stdout=quiet, stderr=quiet, env=os.environ | env) as process:
            try:
                while f"pid={process.pid}," not in output(["ss", "-Hlnp", f"--{daemon.transport}", f"sport = :{port}"]):
                    if process.poll() is not None:
                        sys.exit(f"{shlex.join(command)} ended before it listened")
                    time.sleep(0.02)
                yield port, process.pid
            finally:
                process.kill()
