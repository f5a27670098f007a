"""Runs the parts of the benchmark, and prints a table for each. scripts/bench starts it."""

import argparse
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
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
# A shared machine changes speed from one second to the next. So these take turns with their peers, in several rounds.
RATES = {"replay", "live", "workers", "files", "hooks"}


def middle(rounds: Sequence[Row]) -> Row:
    """The median of each number. A ratio is that of one round, with the least and the greatest beside it."""
    row = dict(rounds[0])
    for name in [name for name, value in row.items() if isinstance(value, int | float)]:
        values = sorted(float(str(each[name])) for each in rounds)
        row[name] = statistics.median(values)
        if name == "ratio" or name.startswith("to "):
            row[name] = f"{row[name]:.2f} ({values[0]:.2f} to {values[-1]:.2f})"
    return row


def show(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--seconds", type=int, default=20, help="for each rate of midfuzz; three times that for branches")
    parser.add_argument("--rounds", type=int, default=3, help="of each rate")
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
            rows = PARTS[name](stage)
            if name in RATES and args.rounds > 1:
                rows = map(middle, zip(*(PARTS[name](stage) for _ in range(args.rounds)), strict=True))
            for number, row in enumerate(rows):
                if number == 0:
                    print("| " + " | ".join(row) + " |\n" + "|---" * len(row) + "|")
                print("| " + " | ".join(map(show, row.values())) + " |", flush=True)


if __name__ == "__main__":
    main()
