"""What a user can ask of training: the flags of `wxb train`, and the keywords of `train`."""

from dataclasses import dataclass

from click import BOOL, Choice, IntRange

from wxb.kinds import KINDS, LOSSES, LossName
from wxb.options import Number, check, option

FILE_SIZE = 32
MAX_ITERATIONS = 3000


@dataclass(frozen=True, kw_only=True)
class Options:
    features: str = option("pixels", Choice(KINDS), "Patches are slower and far more accurate.")
    loss: LossName = option("softmax", Choice(LOSSES), "Only softmax gives probabilities.")
    reg: float | None = option(
        None, Number(0, 1e9), "The L2 strength; searched for if not given.", metavar="LAMBDA"
    )
    delta: float = option(1.0, Number(1e-6, 1e6), "The SVM losses' margin.", metavar="DELTA")
    filters: int = option(256, IntRange(1, 8192), "How many patch filters to learn.", metavar="N")
    mirror: bool = option(False, BOOL, "Add mirrored copies. Not for digits or letters.")
    balance: bool = option(False, BOOL, "Weigh all classes equally, whatever their sizes.")
    size: int | None = option(
        None, IntRange(1, 256), "Scale to N×N. By default 32; arrays keep their own.", metavar="N"
    )
    gray: bool = option(False, BOOL, "Use one grey channel.")
    seed: int = option(0, IntRange(min=0), "The same seed gives the same model.", metavar="N")
    max_iterations: int = option(
        MAX_ITERATIONS, IntRange(min=1), "Stop the final fit here.", metavar="N"
    )

    def __post_init__(self) -> None:
        check(self)
