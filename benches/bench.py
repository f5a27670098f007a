"""Runs the parts of the benchmark, and prints a table for each. scripts/bench starts it."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import rates
import reach
import sizes
from stage import Row, Stage

PARTS: dict[str, Callable[[Stage], Iterator[Row]]] = {
    "replay": rates.replay,
    "live": rates.live,
    "workers": rates.workers,
    "files": rates.files,
    "hooks": rates.hooks,
    "branches": reach.branches,
    "memory": sizes.memory,
    "codec": sizes.codec,
    "chart": sizes.chart,
}


def show(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--seconds", type=int, default=20, help="for each rate of midfuzz; three times that for branches")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--daemon", action="append", help="only this one")
    parser.add_argument("--keep", type=Path, help="leave the runs, and sources marked with counts, in this new folder")
    args = parser.parse_args()
    for unknown in set(args.parts) - set(PARTS):
        parser.error(f"`{unknown}` is not one of {', '.join(PARTS)}")
    with tempfile.TemporaryDirectory() as scratch:
        if args.keep:
            args.keep.mkdir()
        stage = Stage((args.keep or Path(scratch)).resolve(), args.seconds, args.daemon)
        for name in args.parts or PARTS:
            print(f"\n## {name}\n")
            for number, row in enumerate(row for _ in range(args.rounds) for row in PARTS[name](stage)):
                if number == 0:
                    print("| " + " | ".join(row) + " |\n" + "|---" * len(row) + "|")
                print("| " + " | ".join(map(show, row.values())) + " |", flush=True)


if __name__ == "__main__":
    main()
