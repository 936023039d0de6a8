"""The report's line charts, as positions from 0 to 1 that its template draws in SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from wxb_trainer.evaluation import Evaluation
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
    diagonal: bool = False


def for_report(record: Record, result: Evaluation) -> list[Chart]:
    charts = []
    if trials := sorted(record.search, key=lambda trial: trial.reg):
        regs = [trial.reg for trial in trials]
        x, chosen = _log_axis("λ", regs), regs.index(record.reg) if record.reg in regs else None
        accuracy = _axis("accuracy", [trial.accuracy for trial in trials], _percent)
        loss = _axis("loss", [trial.loss for trial in trials])
        charts += [
            Chart(
                "λ search: held-out accuracy", "The ring marks the chosen λ.", x, accuracy, chosen
            ),
            Chart(
                "λ search: held-out loss",
                "It decides between accuracies too close to call.",
                x,
                loss,
                chosen,
            ),
        ]
    if record.curve:
        steps, values = zip(*record.curve, strict=True)
        note = "It starts from the search's best weights." if trials else "It starts from zero."
        iterations = _axis("iteration", steps, span=(0, max(4, *steps)))
        charts.append(
            Chart("Training loss, final fit", note, iterations, _axis("objective", values))
        )
    if bins := result.reliability:
        x = _axis("stated probability", [each.confidence for each in bins], _percent, (0, 1))
        y = _axis("share right", [each.accuracy for each in bins], _percent, (0, 1))
        note = "Below the diagonal, the model is too sure of itself."
        charts.append(Chart("Reliability", note, x, y, diagonal=True))
    return charts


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
    return Axis(title, positions, ticks[:: 1 + len(ticks) // 7])


def _percent(share: float) -> str:
    return f"{100 * share:g}%"
