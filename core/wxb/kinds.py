"""The losses and the kinds of features, by the names that options and model files use."""

from typing import Literal, NamedTuple, get_args

LossName = Literal["softmax", "svm", "squared-svm"]
LOSSES: tuple[LossName, ...] = get_args(LossName)


class Kind(NamedTuple):
    computed_by: str
    """A class in `wxb.features`. It is named and not imported, so that --help needs no numpy."""
    suits: str


OWN_ENCODER = "onnx"
"""The kind of a model that was trained with --features FILE.onnx."""

KINDS = {
    "pixels": Kind("Pixels", "small aligned images"),
    "patches": Kind("Patches", "small photos, with no download"),
    "mobilenet": Kind("Encoder", "photos, where speed counts"),
    "dinov2": Kind("Encoder", "photos, where accuracy counts"),
    OWN_ENCODER: Kind("Encoder", "an encoder of your own"),
}
