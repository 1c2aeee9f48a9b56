#!/usr/bin/env python3
"""chart.py GPU.json OUT.png: the README's chart, from gpu.py's --json."""
import json
import sys
from pathlib import Path
from typing import List

from matplotlib.axes import Axes
from matplotlib.figure import Figure

OURS, PEER, LIMIT = "#1f6fb2", "#a9b1b9", "#4a5159"


def draw(axes: Axes, path: str, cases: List[str]) -> None:
    results = json.loads(Path(path).read_text())
    labels, place = {}, 0.0
    for case in cases:
        rows = [row for row in results["rows"] if row["case"] == case and row["peer"] != "earlier"]
        bars = [(f"{case}: tgen-mpi", rows[0]["our_seconds"], OURS)]
        bars += sorted(((row["peer"].split(",")[0], row["peer_seconds"],
                         LIMIT if row["peer"] == "memset" else PEER) for row in rows),
                       key=lambda bar: bar[1])
        for label, seconds, colour in bars:
            rate = rows[0]["size"] / seconds / 1e9
            axes.bar_label(axes.barh(place, rate, color=colour), [f"{rate:.{(rate < 100) * 1}f}"],
                           padding=3)
            labels[place] = label
            place -= 1
        place -= 0.6
    axes.set_yticks(list(labels), list(labels.values()))
    axes.set(title=results["device"].split(",")[0], xlabel="GB/s")
    axes.margins(x=0.15)
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    draw(left, sys.argv[1], ["normal f32", "normal bf16", "normal e4m3fn"])
    draw(right, sys.argv[1], ["RoPE 1Mi x 128", "rotated bf16 Q", "bernoulli bool", "normal mxfp4"])
    figure.savefig(sys.argv[2], dpi=100)


if __name__ == "__main__":
    main()
