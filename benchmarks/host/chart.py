"""A chart of a run: a line for each group, with a dot for each case and interface."""

import math
from collections.abc import Sequence
from xml.etree import ElementTree

from benchmarks.host.table import Row

TICKS = (0.5, 1, 2, 5, 10, 100, 1000)
LOWEST, HIGHEST = 0.4, 3000
WIDTH, LEFT, TOP, LINE = 820, 110, 50, 34
COLOURS = ("#0072b2", "#009e73", "#d55e00")


def across(ratio: float) -> float:
    share = math.log(min(max(ratio, LOWEST), HIGHEST) / LOWEST, HIGHEST / LOWEST)
    return round(LEFT + share * (WIDTH - LEFT - 20), 1)


def draw(rows: list[Row], interfaces: Sequence[str]) -> str:
    groups = list(dict.fromkeys(row.name.split(".")[0] for row in rows))
    bottom = TOP + LINE * len(groups)
    svg = ElementTree.Element(
        "svg",
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {WIDTH} {bottom + 30}",
        style="font: 13px sans-serif; background: white",
    )

    def add(tag: str, text: str | None = None, **attributes: object) -> None:
        named = {key.replace("_", "-"): str(value) for key, value in attributes.items()}
        ElementTree.SubElement(svg, tag, named).text = text

    add("text", "XLA:CPU's run time over thunkrt's, for each case", x=LEFT, y=25)
    for tick in TICKS:
        x = across(tick)
        add("line", x1=x, x2=x, y1=TOP - 10, y2=bottom, stroke="#000" if tick == 1 else "#ddd")
        add("text", f"{tick}x", x=x, y=bottom + 18, text_anchor="middle")
    for i, group in enumerate(groups):
        add("text", group, x=LEFT - 10, y=TOP + LINE * i + 12, text_anchor="end")
    for i, (side, colour) in enumerate(zip(interfaces, COLOURS, strict=False)):
        add("text", f"● {side}", x=WIDTH - 270 + 95 * i, y=25, fill=colour)
        for row in rows:
            y = TOP + LINE * groups.index(row.name.split(".")[0]) + 7 * i
            add("circle", cx=across(row.ratio("run", side)), cy=y, r=3, fill=colour, opacity=0.7)
    return ElementTree.tostring(svg, "unicode") + "\n"
