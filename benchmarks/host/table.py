"""The figures of a run, and their table."""

import dataclasses
import statistics
from collections.abc import Iterable, Sequence

from benchmarks.host.sides import PEER, Sample

QUANTITIES = ("run", "compile", "memory")


@dataclasses.dataclass(frozen=True)
class Cost:
    run: float
    compile: float
    memory: float

    @staticmethod
    def of(samples: list[Sample]) -> "Cost":
        """The best round's, since other work on the machine only ever adds time."""
        return Cost(
            min(statistics.median(sample.run_seconds[1:]) for sample in samples),
            min(sample.compile_seconds for sample in samples),
            min(sample.peak_bytes for sample in samples),
        )


@dataclasses.dataclass(frozen=True)
class Row:
    name: str
    costs: dict[str, Cost]  # By side.
    floor_seconds: float

    def ratio(self, quantity: str, interface: str) -> float:
        theirs, ours = (getattr(self.costs[side], quantity) for side in (PEER, interface))
        return float(theirs / ours)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:#.3g}" if value >= 1 else f"{value:#.2g}"


def line(name: str, cells: Iterable[str]) -> str:
    return f"| {name:<36} |" + "".join(f" {cell:>8} |" for cell in cells)


def heading(interfaces: Sequence[str]) -> str:
    ratios = [f"{quantity} {side}" for quantity in QUANTITIES for side in interfaces]
    cells = ["XLA ms", "our ms", "x floor", *ratios]
    return line("case", cells) + "\n|---|" + "--:|" * len(cells)


def case_line(row: Row, interfaces: Sequence[str]) -> str:
    ours = row.costs[interfaces[0]].run
    ratios = [row.ratio(quantity, side) for quantity in QUANTITIES for side in interfaces]
    values = [row.costs[PEER].run * 1e3, ours * 1e3, ours / row.floor_seconds, *ratios]
    return line(row.name, map(figure, values))


def summary(rows: list[Row], interfaces: Sequence[str]) -> str:
    def over(title: str, pick: str, chosen: list[Row]) -> str:
        fold = min if pick == "least" else statistics.geometric_mean
        values = [
            fold([row.ratio(quantity, side) for row in chosen])
            for quantity in QUANTITIES
            for side in interfaces
        ]
        return line(f"{title}, {pick}", ["", "", "", *map(figure, values)])

    groups: dict[str, list[Row]] = {}
    for row in rows:
        groups.setdefault(row.name.split(".")[0], []).append(row)
    lines = [over(group, "geometric mean", members) for group, members in groups.items()]
    return "\n".join([*lines, over("all", "geometric mean", rows), over("all", "least", rows)])
