"""Markdown tables, printed as they are measured, with a summary and a chart of their ratios."""

from __future__ import annotations

import html
import math
import statistics
from collections import defaultdict

LOWEST, HIGHEST = 0.5, 16.0
LABEL_WIDTH, PLOT_WIDTH, ROW_HEIGHT = 330, 480, 24
STYLE = """text { font: 13px sans-serif; fill: #222 } line { stroke: #ddd } .even { stroke: #222 }
.win { fill: #2a7ab0; opacity: .55 } .loss { fill: #c8402f } .mean { fill: #222 }"""


def threads_text(count: int) -> str:
    return "1 thread" if count == 1 else f"{count} threads"


def position(ratio: float) -> float:
    within = min(max(ratio, LOWEST), HIGHEST)
    return round(LABEL_WIDTH + PLOT_WIDTH * math.log(within / LOWEST, HIGHEST / LOWEST), 1)


class Report:
    def __init__(self) -> None:
        self.lines: list[str] = []
        # Above 1, Linnet is better than ONNX Runtime.
        self.ratios: dict[str, dict[str, float]] = defaultdict(dict)

    def say(self, text: str) -> None:
        self.lines.append(text)
        print(text, flush=True)

    def table(self, title: str, columns: str) -> None:
        self.say(f"\n### {title}\n\n| {columns} |\n|{' --- |' * (columns.count('|') + 1)}")

    def row(self, *cells: str | float) -> None:
        shown = (cell if isinstance(cell, str) else f"{float(f'{cell:.3g}'):g}" for cell in cells)
        self.say(f"| {' | '.join(shown)} |")

    def ratio(self, measure: str, model: str, value: float) -> None:
        self.ratios[measure][model] = value

    def summary(self) -> None:
        self.table("Summary", "Measure | Geometric mean | Worst")
        for measure, ratios in self.ratios.items():
            worst = min(ratios, key=ratios.__getitem__)
            mean = statistics.geometric_mean(ratios.values())
            self.row(measure, f"{mean:.2f}x", f"{ratios[worst]:.2f}x ({worst})")

    def chart(self) -> str:
        """A dot for each model and a bar for the mean, on a logarithmic scale."""
        bottom = ROW_HEIGHT * (len(self.ratios) + 1)
        parts = [f"<style>{STYLE}</style>", '<rect width="100%" height="100%" fill="#fff"/>']
        for tick in (0.5, 1, 2, 4, 8, 16):
            x, kind = position(tick), "even" if tick == 1 else "tick"
            parts.append(f'<line class="{kind}" x1="{x}" x2="{x}" y1="8" y2="{bottom}"/>')
            parts.append(f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{tick}x</text>')
        for row, (measure, ratios) in enumerate(self.ratios.items(), 1):
            y, mean = ROW_HEIGHT * row, statistics.geometric_mean(ratios.values())
            parts.append(f'<text x="8" y="{y + 4}">{html.escape(measure)}</text>')
            for ratio in ratios.values():
                kind = "win" if ratio >= 1 else "loss"
                parts.append(f'<circle class="{kind}" cx="{position(ratio)}" cy="{y}" r="4"/>')
            x = position(mean) - 1
            parts.append(f'<rect class="mean" x="{x}" y="{y - 8}" width="2" height="16"/>')
        size = f'width="{LABEL_WIDTH + PLOT_WIDTH + 24}" height="{bottom + 28}"'
        return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])
