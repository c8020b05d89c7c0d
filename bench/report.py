"""A measurement's row, its verdict, and the table that they are printed in."""

import platform
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from math import ceil, floor, log10
from pathlib import Path
from typing import Any, Literal

import psutil

HEADER = "| Measurement | Log | stream-recs | Yardstick | Target | Verdict |\n|---|---|---|---|---|---|"


@dataclass(frozen=True)
class Target:
    """A bound on the figure itself, on its ratio to the yardstick's, or on how far it is above the yardstick's."""

    side: Literal["at least", "at most"]
    bound: float
    on: Literal["figure", "ratio", "excess"] = "figure"


@dataclass(frozen=True)
class Row:
    what: str
    log: str
    figure: float
    unit: str
    yardstick: tuple[str, float] | None = None  # its name, and its figure in the same unit
    target: Target | None = None

    @property
    def compared(self) -> float:
        """The number that the target bounds."""
        if not self.yardstick or (self.target and self.target.on == "figure"):
            return self.figure
        if self.target and self.target.on == "excess":
            return self.figure - self.yardstick[1]
        return self.figure / self.yardstick[1]

    @property
    def met(self) -> bool | None:
        if not self.target:
            return None
        return (
            self.compared >= self.target.bound if self.target.side == "at least" else self.compared <= self.target.bound
        )

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"compared": self.compared, "met": self.met}

    def as_markdown(self) -> str:
        on = self.target.on if self.target else "ratio"
        suffix = {"figure": f" {self.unit}", "ratio": "x", "excess": f" {self.unit} more"}[on]
        yardstick = f"{self.yardstick[0]}: {rounded(self.yardstick[1])} {self.unit}" if self.yardstick else ""
        target = f"{self.target.side} {self.target.bound:,g}{suffix}" if self.target else ""
        verdict = [{True: "met", False: "**missed**", None: ""}[self.met]]
        if self.yardstick and on != "figure":
            verdict.append(rounded(self.compared) + suffix)
        figure = f"{rounded(self.figure)} {self.unit}"
        return f"| {' | '.join([self.what, self.log, figure, yardstick, target, ': '.join(filter(None, verdict))])} |"


def rounded(number: float) -> str:
    """Three significant digits, and no exponent."""
    places = 2 - floor(log10(abs(number))) if number else 0
    return f"{round(number, places):,.{max(places, 0)}f}"


def p99(values: Sequence[float]) -> float:
    """By nearest rank, so of fewer than 100 values it is the largest."""
    return sorted(values)[ceil(0.99 * len(values)) - 1]


def hardware() -> str:
    cpu_info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpu_info.read_text() if cpu_info.exists() else "")
    return (
        f"{psutil.cpu_count()} cores of {model[1] if model else platform.machine()}, "
        f"{psutil.virtual_memory().total / 1e9:.0f} GB, {platform.system()}, Python {platform.python_version()}; "
        f"load average {psutil.getloadavg()[0]:.1f} at the start"
    )
