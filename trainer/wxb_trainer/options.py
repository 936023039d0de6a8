"""What a user can ask for: the commands' flags, and the functions' keywords."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from click import BOOL, Choice, IntRange

from wxb.errors import WxbError
from wxb.kinds import KINDS, LOSSES, OWN_ENCODER, LossName
from wxb.options import Number, check, option

MAX_ITERATIONS = 3000

_NAMES = {"FILE.onnx" if name == OWN_ENCODER else name: kind for name, kind in KINDS.items()}
_FEATURES_HELP = "What the linear model sees. auto is dinov2, or pixels for small images. " + (
    " ".join(f"{name}: for {kind.suits}." for name, kind in _NAMES.items())
)


class _Features(Choice):  # type: ignore[type-arg]
    def __init__(self) -> None:
        super().__init__(["auto", *_NAMES])

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if value.lower().endswith(".onnx") else super().convert(value, param, ctx)


class _Pattern(click.ParamType):  # type: ignore[type-arg]
    name = "regex"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return re.compile(value).pattern
        except re.error as error:
            self.fail(f"{value!r} is not a regular expression: {error}.", param, ctx)


@dataclass(frozen=True, kw_only=True)
class Labelling:
    """For every command that reads a data set."""

    label_column: str | None = option(
        None, click.STRING, "The table's column that holds the labels.", metavar="NAME"
    )
    label_from: str | None = option(
        None, _Pattern(), "Take each label from the file's path: what the first (…) matches."
    )
    group: str | None = option(
        None, _Pattern(), "Images belong together if the first (…) matches alike in their paths."
    )

    def __post_init__(self) -> None:
        check(self)
        if self.label_column and self.label_from:
            raise WxbError("Labels come from one place. Give --label-column or --label-from.")


@dataclass(frozen=True, kw_only=True)
class FeatureOptions(Labelling):
    """For `train` and `audit`."""

    features: str = option("auto", _Features(), _FEATURES_HELP, metavar="KIND")
    weights: Path | None = option(
        None,
        click.Path(exists=True, path_type=Path),
        "Take the pretrained weights from here, and download nothing.",
        metavar="FOLDER",
        envvar="WXB_WEIGHTS",
    )
    size: int | None = option(
        None,
        IntRange(1, 1024),
        "Scale to N×N. By default 32, or the array's or the encoder's own size.",
        metavar="N",
    )
    gray: bool = option(False, BOOL, "Use one grey channel.")
    filters: int = option(256, IntRange(1, 8192), "How many patch filters to learn.", metavar="N")
    cluster: str | None = option(
        None, click.STRING, "Encode on the Dask cluster with this scheduler.", metavar="ADDRESS"
    )
    seed: int = option(0, IntRange(min=0), "The same seed gives the same result.", metavar="N")


@dataclass(frozen=True, kw_only=True)
class Options(FeatureOptions):
    loss: LossName = option("softmax", Choice(LOSSES), "Only softmax gives probabilities.")
    reg: float | None = option(
        None, Number(0, 1e9), "The L2 strength; searched for if not given.", metavar="LAMBDA"
    )
    delta: float = option(1.0, Number(1e-6, 1e6), "The SVM losses' margin.", metavar="DELTA")
    mirror: bool = option(False, BOOL, "Add mirrored copies. Not for digits or letters.")
    balance: bool = option(False, BOOL, "Weigh all classes equally, whatever their sizes.")
    max_error: float = option(
        0.05,
        Number(0, 1, min_open=True, max_open=True),
        "The share of sure answers that may be wrong.",
        metavar="SHARE",
    )
    max_iterations: int = option(
        MAX_ITERATIONS, IntRange(min=1), "Stop the final fit here.", metavar="N"
    )
