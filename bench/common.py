"""The peers' environments, alternating runs, and the rows of the result."""

import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

HERE = Path(__file__).parent
WORK = HERE.parent / ".cache/bench"

_PACKAGES = {
    "flask": "flask gunicorn",
    "fastapi": "fastapi uvicorn[standard] python-multipart orjson",
    "mosec": "mosec orjson",
    "mlserver": "mlserver uvloop<0.22",
    "sklearn": "scikit-learn",
    "cleanlab": "cleanlab",
    "transformers": "torch transformers scikit-learn",
    "torch-servers": "timm transformers fastapi uvicorn[standard] mosec orjson",
    "fastai": "fastai timm",
    "wxb": "",
}


def tools(peer: str) -> Path:
    """The bin folder of the peer's own environment, installed on first use."""
    folder = WORK / peer
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        packages = ["numpy", "pillow", *_PACKAGES[peer].split()]
        subprocess.run([folder / "bin/pip", "install", "--quiet", *packages], check=True)
        (folder / "installed").touch()
    return folder / "bin"


@cache
def wxb_command() -> Path:
    """This checkout, installed as the peers are. Sharing our libraries would flatter its memory."""
    install = [str(tools("wxb") / "pip"), "install", "--quiet", "-r", "requirements.txt", "."]
    subprocess.run(install, cwd=HERE.parent, check=True)
    return tools("wxb") / "wxb"


def environment(**more: object) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not name.startswith("WXB_")}
    no_telemetry = {
        "OTEL_SDK_DISABLED": "true",
        "DO_NOT_TRACK": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "ORT_DISABLE_TELEMETRY": "1",
    }
    return kept | no_telemetry | {name: str(value) for name, value in more.items()}


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def timed(command: Sequence[object], **variables: object) -> Run:
    """A whole process, with its peak memory by GNU time."""
    words = ["time", "--format", "%e %M", *map(str, command)]
    result = subprocess.run(words, capture_output=True, text=True, env=environment(**variables))
    assert result.returncode == 0, result.stderr[-2000:]
    seconds, kilobytes = map(float, result.stderr.splitlines()[-1].split())
    return Run(seconds, kilobytes * 1024 / 1e6, result.stdout)


def alternate(runs: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """Each side in turn, so that the machine's drift falls on all alike."""
    figures: dict[str, list[float]] = {name: [] for name in runs}
    for number in range(rounds):
        for name in list(runs)[:: -1 if number % 2 else 1]:
            figures[name].append(runs[name]())
    return figures


@dataclass(frozen=True)
class Row:
    work: str
    unit: str
    ours: list[float]
    peer: str
    theirs: list[float]

    @property
    def ratios(self) -> list[float]:
        """For each round, how many times better wxb did."""
        pairs = zip(self.ours, self.theirs, strict=True)
        return [a / b if self.unit.endswith("/s") else b / a for a, b in pairs]

    def __str__(self) -> str:
        ours, theirs = (f"{rounded(median(side))} {self.unit}" for side in (self.ours, self.theirs))
        form = ".2f" if median(self.ratios) < 2 else ".1f"
        spread = f" ({min(self.ratios):{form}}–{max(self.ratios):{form}})" * (len(self.ours) > 1)
        ratio = f"{median(self.ratios):{form}}×{spread}"
        return f"| {self.work} | {ours} | {self.peer} | {theirs} | {ratio} |"


def compare(work: str, unit: str, figures: Mapping[str, list[float]]) -> list[Row]:
    return [
        Row(work, unit, figures["wxb"], peer, figures[peer]) for peer in figures if peer != "wxb"
    ]


def rounded(value: float) -> str:
    return f"{float(f'{value:.3g}'):,g}"
