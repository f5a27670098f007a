"""The branches of real daemons that the valid conversations, boofuzz and midfuzz reach, counted by gcov."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from stage import HERE, Row, Stage, output

SCRIPTS = HERE.parent / "scripts"


def count(daemon: str, counters: Path) -> list[int]:
    """The branches taken, and all. The source, marked with counts, is left beside the counters."""
    return list(map(int, output([SCRIPTS / "count-branches", daemon, counters, counters.parent / "source"]).split()))


def branches(stage: Stage) -> Iterator[Row]:
    seconds = stage.seconds * 3
    for name, daemon in stage.daemons("mosquitto", "dnsmasq", "libcoap3"):
        plain, guiding = (output([SCRIPTS / "build-gcov", name, *more]).strip() for more in ([], ["feedback"]))
        recording = stage.record(daemon, daemon.clients)
        counters = {who: stage.folder(f"{name}-{who}") / "counters" for who in ["valid", "boofuzz", "blind", "guided"]}
        with stage.serving(daemon, plain, GCOV_COUNTERS=str(counters["valid"])) as (port, _):
            for client in daemon.clients:
                output(shlex.split(client.format(port=port)))
        with stage.serving(daemon, plain, GCOV_COUNTERS=str(counters["boofuzz"])) as (port, process):
            for client in daemon.clients:
                output(shlex.split(client.format(port=port)))
            stage.boofuzz(daemon, port, process, recording, seconds)
        for who, program in [("blind", plain), ("guided", guiding)]:
            flags = [*stage.flags(daemon, program), "--recording", recording, "--writable", counters[who].parent]
            stage.midfuzz(*flags, seconds=seconds, GCOV_COUNTERS=str(counters[who]))
        (valid, whole), (peer, _), (blind, _) = (count(plain, counters[who]) for who in ["valid", "boofuzz", "blind"])
        yield {
            "daemon": name,
            "branches": whole,
            "valid conversations": valid,
            "boofuzz": peer,
            "midfuzz, black box": blind,
            "its gain, to that of boofuzz": (blind - valid) / max(1, peer - valid),
            "midfuzz, with feedback": count(guiding, counters["guided"])[0],
        }
