"""Cases a second, each beside what limits it and beside a peer."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from stage import CORES, DAEMONS, HERE, Row, Stage, delivered, output, pinned, steps

SHIM = HERE.parent / "capturers/src/hook"
SAMPLE = b"\1\2\0\7\2\5hello\3\4\1\2\3\4"


def spawn_loop(stage: Stage, *command: object) -> float:
    loop = stage.build("spawn-loop", "gcc", HERE / "spawn-loop.c")
    return float(output(pinned([loop, stage.peer_seconds, *command])))


def hooked(stage: Stage, mode: str) -> list[object]:
    sources = [HERE / "records.c", f"-I{SHIM}", SHIM / "midfuzz.c"]
    program = stage.build(f"hooked-{mode}", "afl-clang-fast", f"-DWITH_{mode.upper()}", *sources)
    return ["--target", program, "--hook-mode", mode]


def replay(stage: Stage) -> Iterator[Row]:
    loop = stage.build("bare-loop", "gcc", HERE / "bare-loop.c")
    for name, daemon in stage.daemons("mosquitto", "redis", "dnsmasq"):
        recording = stage.record(daemon, daemon.clients[:1])
        with stage.serving(daemon) as (port, process):
            bare = float(output(pinned([loop, daemon.transport, port, stage.peer_seconds, *steps(recording)[0]])))
            peer = stage.boofuzz(daemon, port, process, recording, stage.peer_seconds)
        # Guided cases are other and longer conversations than the one that the loop and boofuzz play.
        for feedback in ["none", "auto"]:
            ours = stage.midfuzz(*stage.flags(daemon), "--recording", recording, "--feedback", feedback)
            stored = sum(file.stat().st_size for file in Path(ours["folder"]).glob("run.*"))
            yield {
                "daemon": name,
                "feedback": feedback,
                "bare loop": bare,
                "boofuzz": peer["cases"],
                "its messages": peer["messages"],
                "midfuzz": delivered(ours),
                "its messages ": ours["messages"] / ours["seconds"],
                "to the loop": delivered(ours) / bare,
                "to boofuzz": delivered(ours) / peer["cases"],
                "stored bytes a case": stored // ours["cases"],
            }


def live(stage: Stage) -> Iterator[Row]:
    for name, daemon in stage.daemons("mosquitto", "redis", "dnsmasq"):
        with stage.serving(daemon) as (port, _):
            alone = spawn_loop(stage, *shlex.split(daemon.clients[0].format(port=port)))
        ours = delivered(stage.midfuzz(*stage.flags(daemon), "--client", daemon.clients[0], "--drive", "live"))
        yield {"daemon": name, "its client alone": alone, "midfuzz": ours, "ratio": ours / alone}


def workers(stage: Stage) -> Iterator[Row]:
    if len(CORES) < 2:
        raise SystemExit("two workers need two cores")
    daemon = DAEMONS["mosquitto"]
    flags = [*stage.flags(daemon), "--recording", stage.record(daemon, daemon.clients[:1])]
    one, two = (delivered(stage.midfuzz(*flags, jobs=jobs)) for jobs in (1, 2))
    yield {"one worker, one core": one, "two workers, two cores": two, "ratio": two / one}


def files(stage: Stage) -> Iterator[Row]:
    sample = stage.folder("sample") / "records.bin"
    sample.write_bytes(SAMPLE)
    for compiler, peer in [("afl-clang-fast", "AFL++"), ("gcc", "a spawn loop")]:
        reader = stage.build(f"reader-{compiler}", compiler, "-DFOR_FILES", HERE / "records.c")
        theirs = stage.afl(SAMPLE, reader, "@@") if peer == "AFL++" else spawn_loop(stage, reader, sample)
        ours = delivered(stage.midfuzz("--target", f"{reader} {{file}}", "--sample", sample, "--format", "raw"))
        yield {"built with": compiler, "beside": peer, "its rate": theirs, "midfuzz": ours, "ratio": ours / theirs}


def hooks(stage: Stage) -> Iterator[Row]:
    for mode in ["fork", "persistent"]:
        program = stage.build(f"afl-{mode}", "afl-clang-fast", "-DFOR_AFL", f"-DWITH_{mode.upper()}", HERE / "records.c")
        theirs, ours = stage.afl(SAMPLE, program), delivered(stage.midfuzz(*hooked(stage, mode)))
        yield {"mode": mode, "AFL++": theirs, "midfuzz": ours, "ratio": ours / theirs}
