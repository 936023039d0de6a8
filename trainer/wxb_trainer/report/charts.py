"""The report's line charts, as positions from 0 to 1 that its template draws in SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from wxb.verdicts import UNFAMILIAR
from wxb_trainer.evaluation.figures import Evaluation
from wxb_trainer.evaluation.outcomes import Judged
from wxb_trainer.record import Record


@dataclass(frozen=True)
class Axis:
    title: str
    positions: list[float]
    ticks: list[tuple[float, str]]


@dataclass(frozen=True)
class Chart:
    title: str
    note: str
    x: Axis
    y: Axis
    marked: int | None = None
    sizes: list[int] | None = None
    """With these, the points are drawn by size, beside the diagonal, and are not joined."""


def of_answers(result: Evaluation, judged: Judged) -> list[Chart]:
    charts = []
    familiar = judged.only(judged.verdicts != UNFAMILIAR)
    if count := len(familiar.truths):
        wrong = np.cumsum(~familiar.right[np.argsort(-familiar.confidences, kind="stable")])
        sure = result.sure.images if result.sure else 0
        taken = sorted({*np.linspace(0, count, 61).round().astype(int).tolist(), sure} - {0})
        errors = [float(wrong[n - 1] / n) for n in taken]
        x = _axis("share answered", [n / result.images for n in taken], _percent, (0, 1))
        y = _axis("share of those wrong", errors, _percent, (0, max(0.05, *errors)))
        note = "Taking only the most confident answers gives fewer, and better ones."
        note += " The ring marks those that are sure." * bool(sure)
        charts.append(
            Chart("Answered against wrong", note, x, y, taken.index(sure) if sure else None)
        )
    if bins := result.reliability:
        x = _axis("stated probability", [each.confidence for each in bins], _percent, (0, 1))
        y = _axis("share right", [each.accuracy for each in bins], _percent, (0, 1))
        note = "Below the diagonal, the model is too sure of itself. A larger dot has more images."
        charts.append(Chart("Reliability", note, x, y, sizes=[each.images for each in bins]))
    return charts


def of_training(record: Record) -> list[Chart]:
    about_reg = (
        f"λ, here {record.reg:g}, holds the weights back from memorising."
        if record.reg is not None
        else ""
    )
    charts = _of_search(record, about_reg) if record.search else []
    if record.curve:
        steps, values = zip(*record.curve, strict=True)
        note = f"It starts where all weights are zero. {about_reg}"
        note = "It starts from the search's best weights." if record.search else note
        iterations = _axis("iteration", steps, span=(0, max(4, *steps)))
        charts.append(
            Chart("Training loss, final fit", note, iterations, _axis("objective", values))
        )
    return charts


def _of_search(record: Record, about_reg: str) -> list[Chart]:
    trials = sorted(record.search, key=lambda trial: trial.reg)
    regs, accuracies = [trial.reg for trial in trials], [trial.accuracy for trial in trials]
    x, chosen = _log_axis("λ", regs), regs.index(record.reg) if record.reg in regs else None
    if any(trial.rough for trial in trials):
        gaps = _axis("points behind the best", [100 * (max(accuracies) - a) for a in accuracies])
        note = f"{about_reg} With many classes, quick fits only compare its values."
        return [Chart("λ search: the ranking", note, x, gaps, chosen)]
    accuracy = _axis("accuracy", accuracies, _percent)
    loss = _axis("loss", [trial.loss for trial in trials])
    tie_break = "It decides between accuracies that are too close to call."
    return [
        Chart("λ search: held-out accuracy", about_reg, x, accuracy, chosen),
        Chart("λ search: held-out loss", tie_break, x, loss, chosen),
    ]


def _axis(
    title: str,
    values: Sequence[float],
    label: Callable[[float], str] = "{:g}".format,
    span: tuple[float, float] | None = None,
) -> Axis:
    """Ticks at round numbers that enclose the values."""
    low, high = span or (min(values), max(values))
    rough = (high - low or abs(high) / 10 or 1) / 5
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(m * power for m in (1, 2, 5, 10) if m * power >= rough * 0.999)
    last = math.ceil(high / step - 1e-6)
    first = min(math.floor(low / step + 1e-6), last - 1)
    return Axis(
        title,
        [(value / step - first) / (last - first) for value in values],
        [((n - first) / (last - first), label(n * step)) for n in range(first, last + 1)],
    )


def _log_axis(title: str, values: Sequence[float]) -> Axis:
    span = math.log(values[-1] / values[0]) or 1
    positions = [math.log(value / values[0]) / span for value in values]
    ticks = [(position, f"{value:g}") for position, value in zip(positions, values, strict=True)]
    return Axis(title, positions, ticks[:: 1 + len(ticks) // 6])


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
