"""Gives midfuzz the two command lines of each made-up protocol, and counts the faults that it finds.

Usage: MIDFUZZ=BINARY score.py [--least PERCENT] [--keep DIR] PROTOCOL...
A protocol is a seed, a run of seeds as 1-100, a name from shapes.py, or `shapes` for all of those.
"""

import argparse
import json
import os
import pathlib
import shlex
import signal
import subprocess
import sys
import tempfile
import time

import play

# A run that finds nothing ends here.
CASES = 6000


def expand(word):
    if word == "shapes":
        from shapes import SHAPES

        return list(SHAPES)
    first, _, last = word.partition("-")
    return [str(seed) for seed in range(int(first), int(last or first) + 1)] if first.isdigit() else [word]


def attempt(name, folder):
    """Whether a crash was found, and what else there is to say. The run is stopped at its first finding."""
    program = f"{shlex.join([sys.executable, '-SE', play.__file__])} %s {name} {{port}}"
    command = [os.environ["MIDFUZZ"], "run", "--target", program % "daemon", "--client", program % "client"]
    command += ["--connect", "udp://127.0.0.1:{port}"] * play.load(name).udp
    command += ["--cases", str(CASES), "--jobs", "1", "--json", "--out", folder / name]
    start = time.monotonic()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        with open(folder / f"{name}.log", "w", buffering=1) as log:
            for line in run.stderr:
                log.write(f"{time.monotonic() - start:5.1f} {line}")
                if line.startswith("found F1:"):
                    run.send_signal(signal.SIGINT)
        output = run.stdout.read()
    if not output:
        return False, f"exit {run.returncode}: {(folder / f'{name}.log').read_text()}"
    summary = json.loads(output)
    found = any("SIGABRT" in finding["title"] for finding in summary["findings"])
    return found, f"{summary['cases']} cases, {summary['drive']}, {time.monotonic() - start:.1f} s"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--least", type=int, default=90, help="exit 1 if a smaller share is found")
    parser.add_argument("--keep", type=pathlib.Path, help="a folder for the runs")
    parser.add_argument("protocols", nargs="+")
    arguments = parser.parse_args()
    names, found = [name for word in arguments.protocols for name in expand(word)], 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.keep or pathlib.Path(scratch)
        folder.mkdir(exist_ok=True)
        for name in names:
            is_found, detail = attempt(name, folder)
            found += is_found
            print(f"{'found ' if is_found else 'MISSED'} {name}: {play.load(name).describe()} ({detail})", flush=True)
    print(f"{found} of {len(names)} faults found")
    sys.exit(100 * found < arguments.least * len(names))


if __name__ == "__main__":
    main()
