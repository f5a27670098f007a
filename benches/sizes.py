"""How memory and time grow: with the cases of a run, the size of a message, and the states of a chart."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from rates import hooked
from stage import HERE, Row, Stage, output


def peaks(process: int, into: dict[int, int]) -> None:
    """Notes the greatest resident size so far, in KiB, of each midfuzz process from this one down."""
    with suppress(OSError, StopIteration):
        folder = Path(f"/proc/{process}")
        if (folder / "exe").samefile(os.environ["MIDFUZZ"]):
            lines = (folder / "status").read_text().splitlines()
            into[process] = next(int(line.split()[1]) for line in lines if line.startswith("VmHWM"))
        for children in folder.glob("task/*/children"):
            for child in children.read_text().split():
                peaks(int(child), into)


def memory(stage: Stage) -> Iterator[Row]:
    for cases in [1_000_000, 10_000_000]:
        command, sizes = stage.command(*hooked(stage, "persistent"), "--cases", cases), dict[int, int]()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None:
                peaks(process.pid, sizes)
                time.sleep(0.05)
            summary = json.loads(process.communicate()[0])
        megabytes = sorted((size * 1024 // 10**6 for size in sizes.values()), reverse=True)
        yield {"cases": summary["cases"], "MB, the peaks of all processes": sum(megabytes), "each": megabytes}


def codec(_: Stage) -> Iterator[Row]:
    bench = ["cargo", "bench", "--quiet", "--locked", "--manifest-path", HERE.parent / "Cargo.toml", "--bench", "codec"]
    for line in output(bench).splitlines():
        name, size, small, large = line.split("\t")
        row: Row = {"message": name, "bytes": int(size), "µs": float(small), "µs at ten times the size": float(large)}
        yield row | {"ratio": float(large) / float(small)}


def chart(stage: Stage) -> Iterator[Row]:
    """Three parallel regions of ten states, with a counter to ten in each."""

    def ring(name: str) -> dict[str, object]:
        moves = [{"message": name.upper(), "to": f"{name}{(at + 1) % 10}"} for at in range(10)]
        moves[-1]["do"] = f"{name}_laps = ({name}_laps + 1) % 10"
        return {"states": {f"{name}{at}": {"transitions": [move]} for at, move in enumerate(moves)}}

    folder = stage.folder("chart")
    rings = {
        "variables": {f"{name}_laps": 0 for name in "abc"},
        "properties": {"laps_end": "G F A -> G F a0"},
        "states": {"all": {"kind": "parallel", "states": {f"{name}_ring": ring(name) for name in "abc"}}},
    }
    (folder / "rings.yaml").write_text(json.dumps(rings))
    timed = ["/usr/bin/time", "-f", "%e %U %S %M", "-o", folder / "time"]
    result = json.loads(output([*timed, os.environ["MIDFUZZ"], "chart", "check", folder / "rings.yaml", "--json"]))
    seconds, user, system, kibibytes = map(float, (folder / "time").read_text().split())
    row: Row = {"configurations": result["configurations"], "steps": result["steps"]}
    yield row | {"seconds": seconds, "CPU seconds": user + system, "peak memory, MiB": int(kibibytes) // 1024}
