"""Figures in words, alike for every command."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from wxb.text import listing, percent, span

if TYPE_CHECKING:
    from wxb.images import Rule
    from wxb_trainer.evaluation import Evaluation


def accuracy_lines(title: str, result: "Evaluation") -> Iterator[tuple[str, str]]:
    groups = f" in {result.groups:,} groups" * (result.groups < result.images)
    headline = f"{percent(result.accuracy)} of {result.images:,} images{groups}"
    headline += f" (95% interval {span(result.interval)})"
    if unknown := result.unknown_classes:
        headline += (
            f", but {percent(result.accuracy_with_unknown)} with the {sum(unknown.values()):,} "
            f"of {listing(list(unknown), 3)}, which the model lacks"
        )
    yield title, headline
    if result.on_training_data:
        yield (
            "",
            "These are all the model's own training data, or copies, so that figure flatters it.",
        )
    elif result.seen:
        left_out = f"Copies of training images left out: {result.seen:,}"
        yield "", f"{left_out}. With them, {percent(result.accuracy_all)}."


def verdicts_line(result: "Evaluation") -> str:
    return ", ".join(
        f"{percent(each.share)} {verdict}"
        + f" ({percent(each.error)} wrong)" * bool(each.images and verdict != "unfamiliar")
        for verdict, each in (result.verdicts or {}).items()
    )


def input_line(rule: "Rule") -> str:
    notes = ["×".join(map(str, rule.shape))]
    if rule.transparency != "on white":
        notes.append(f"transparency {rule.transparency}")
    if rule.deep_range:
        notes.append("deep images scaled from {:g} to {:g}".format(*rule.deep_range))
    return ", ".join(notes)
