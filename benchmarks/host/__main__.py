"""Times the host back end beside XLA:CPU, and checks that they agree. See docs/performance.md.

A ratio is XLA's cost over ours, so above 1 thunkrt is the better.
"""

import argparse
import importlib.metadata
import pathlib
import re
import sys
import tempfile

from benchmarks import arrays
from benchmarks.built import BUILT
from benchmarks.host import chart, sides, table
from benchmarks.host.cases import CASES
from benchmarks.host.floors import Peaks
from benchmarks.host.sides import INTERFACES, PEER


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add, path = parser.add_argument, pathlib.Path
    add("--only", default="", help="a regular expression on GROUP.CASE")
    add("--interfaces", nargs="+", choices=INTERFACES, default=INTERFACES)
    add("--rounds", type=int, default=2, help="turns that each side gets")
    add("--keep", type=path, metavar="FOLDER", help="gets each case's program, inputs and results")
    add("--chart", type=path, metavar="SVG", help="gets a chart of the run times")
    return parser.parse_args()


def check(name: str, folder: pathlib.Path, interface: str) -> None:
    ours, theirs = (arrays.map_results(folder / f"{side}.npz") for side in (interface, PEER))
    error = max(arrays.relative_error(*pair) for pair in zip(ours, theirs, strict=True))
    if error > CASES[name].tolerance:
        raise ValueError(f"the results through {interface} differ from XLA's by {error:.2g}")


def measure(
    name: str, folder: pathlib.Path, peaks: Peaks, options: argparse.Namespace
) -> table.Row:
    folder.mkdir(parents=True, exist_ok=True)
    demand = sides.in_new_process(sides.write_files, name, folder)
    samples: dict[str, list[sides.Sample]] = {side: [] for side in (PEER, *options.interfaces)}
    for _ in range(options.rounds):
        samples[PEER].append(sides.sample(name, folder, PEER))
        repeats = len(samples[PEER][-1].run_seconds)
        for side in options.interfaces:
            samples[side].append(sides.sample(name, folder, side, repeats))
    for side in options.interfaces:
        check(name, folder, side)
    costs = {side: table.Cost.of(taken) for side, taken in samples.items()}
    return table.Row(name, costs, peaks.floor_seconds(demand))


def main() -> int:
    options = parse_options()
    names = [name for name in CASES if re.search(options.only, name)]
    peaks = Peaks.measure(BUILT / "benchmarks/host/peaks")
    print(f"JAX {importlib.metadata.version('jax')}. Peaks: {peaks}\n")
    print(table.heading(options.interfaces), flush=True)
    rows = []
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                rows.append(
                    measure(name, (options.keep or pathlib.Path(scratch)) / name, peaks, options)
                )
                print(table.case_line(rows[-1], options.interfaces), flush=True)
            except Exception as error:  # One case's failure should not cost the others' figures.
                print(f"FAILED {name}: {error}", flush=True)
    if rows:
        print(table.summary(rows, options.interfaces))
        if options.chart:
            options.chart.write_text(chart.draw(rows, options.interfaces))
    return 0 if rows and len(rows) == len(names) else 1


if __name__ == "__main__":
    sys.exit(main())
