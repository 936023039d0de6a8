"""What a user can ask of training: the flags of `wxb train`, and the keywords of `train`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
from click import BOOL, Choice, IntRange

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


@dataclass(frozen=True, kw_only=True)
class Options:
    features: str = option("auto", _Features(), _FEATURES_HELP, metavar="KIND")
    weights: Path | None = option(
        None,
        click.Path(exists=True, path_type=Path),
        "Take the pretrained weights from here, and download nothing.",
        metavar="FOLDER",
        envvar="WXB_WEIGHTS",
    )
    loss: LossName = option("softmax", Choice(LOSSES), "Only softmax gives probabilities.")
    reg: float | None = option(
        None, Number(0, 1e9), "The L2 strength; searched for if not given.", metavar="LAMBDA"
    )
    delta: float = option(1.0, Number(1e-6, 1e6), "The SVM losses' margin.", metavar="DELTA")
    filters: int = option(256, IntRange(1, 8192), "How many patch filters to learn.", metavar="N")
    mirror: bool = option(False, BOOL, "Add mirrored copies. Not for digits or letters.")
    balance: bool = option(False, BOOL, "Weigh all classes equally, whatever their sizes.")
    size: int | None = option(
        None,
        IntRange(1, 1024),
        "Scale to N×N. By default 32, or the array's or the encoder's own size.",
        metavar="N",
    )
    gray: bool = option(False, BOOL, "Use one grey channel.")
    seed: int = option(0, IntRange(min=0), "The same seed gives the same model.", metavar="N")
    max_iterations: int = option(
        MAX_ITERATIONS, IntRange(min=1), "Stop the final fit here.", metavar="N"
    )

    def __post_init__(self) -> None:
        check(self)
