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


def in_use(process: int) -> int:
    """The bytes that the midfuzz processes from this one down hold now. A page that they share counts once."""
    size, folder = 0, Path(f"/proc/{process}")
    with suppress(OSError, StopIteration):
        if (folder / "exe").samefile(os.environ["MIDFUZZ"]):
            lines = (folder / "smaps_rollup").read_text().splitlines()
            size = next(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))
        for children in folder.glob("task/*/children"):
            size += sum(in_use(int(child)) for child in children.read_text().split())
    return size


def memory(stage: Stage) -> Iterator[Row]:
    for cases in [1_000_000, 10_000_000]:
        command, peak = stage.command(*hooked(stage, "persistent"), "--cases", cases), 0
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None:
                peak = max(peak, in_use(process.pid))
                time.sleep(0.1)
            summary = json.loads(process.communicate()[0])
        yield {"cases": summary["cases"], "peak of all processes, MB": peak // 10**6}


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
