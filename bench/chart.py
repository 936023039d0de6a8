"""The ratio to the best peer for each kind of work, as one picture."""

from pathlib import Path
from statistics import median

import matplotlib.pyplot as plt

from bench.common import Row


def draw(rows: list[Row], file: Path) -> None:
    hardest = [
        min((row for row in rows if row.work == work), key=lambda row: median(row.ratios))
        for work in dict.fromkeys(row.work for row in rows)
    ]
    figure, axes = plt.subplots(figsize=(10, 1 + 0.32 * len(hardest)), layout="constrained")
    for place, row in enumerate(hardest):
        ratio = median(row.ratios)
        axes.barh(place, ratio - 1, 0.6, 1, color="#2459d6" if ratio >= 1 else "#d64524")
        axes.plot([min(row.ratios), max(row.ratios)], [place] * 2, color="#1c2330", linewidth=1)
        note = f"  {ratio:.1f}×  {row.peer}".replace("`", "")
        axes.text(max(1, *row.ratios), place, note, va="center", fontsize=8.5)
    axes.set_yticks(range(len(hardest)), [row.work.replace("`", "") for row in hardest], size=9)
    axes.set(xscale="log", xlim=(0.5, 200), ylim=(len(hardest) - 0.5, -0.5))
    axes.set_xticks(ticks := [1, 2, 5, 10, 25, 100], [f"{tick}×" for tick in ticks])
    axes.set_title("How many times better wxb does than the best peer", loc="left", size=11)
    axes.axvline(1, color="#1c2330", linewidth=0.8)
    axes.minorticks_off()
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(file, dpi=110)
