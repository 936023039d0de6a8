"""What a user can ask of training."""

import math
from dataclasses import dataclass

from wxb.errors import WxbError
from wxb.limits import LOSSES

FEATURES = "pixels", "patches"
FILE_SIZE = 32


@dataclass(frozen=True, kw_only=True)
class Options:
    """Each field is an option of `wxb train`, where it is described."""

    loss: str = "softmax"
    reg: float | None = None
    delta: float = 1.0
    features: str = "pixels"
    filters: int = 256
    mirror: bool = False
    balance: bool = False
    size: int | None = None
    gray: bool = False
    seed: int = 0
    max_iterations: int = 3000

    def __post_init__(self) -> None:
        for name, choices in ("loss", LOSSES), ("features", FEATURES):
            if getattr(self, name) not in choices:
                raise WxbError(
                    f"{name} is {getattr(self, name)!r}. Use one of {', '.join(choices)}."
                )
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and not least <= value <= most:
                raise WxbError(f"{name} is {value}, but must be from {least:g} to {most:g}.")


_RANGES = {
    "reg": (0, 1e9),
    "delta": (1e-6, 1e6),
    "filters": (1, 8192),
    "size": (1, 256),
    "seed": (0, 2**63 - 1),
    "max_iterations": (1, math.inf),
}
