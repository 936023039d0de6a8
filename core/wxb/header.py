"""The part of a model file's `meta` that decides how an image is scored."""

from typing import Annotated

from msgspec import Meta, Struct

from wxb.images import Rule
from wxb.kinds import KINDS, LossName
from wxb.verdicts import Decision

FORMAT_VERSION = 2


class Header(Struct, frozen=True, kw_only=True):
    format_version: Annotated[int, Meta(ge=1)] = FORMAT_VERSION
    loss: LossName
    features: str
    preprocessing: Rule
    decision: Decision | None = None

    def __post_init__(self) -> None:
        if self.features not in KINDS:
            raise ValueError(f"its features are {self.features!r}, not one of {list(KINDS)}")
