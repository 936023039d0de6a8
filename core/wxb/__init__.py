"""The core of wxb: bytes to pixels, pixels to scores, the model file, and the HTTP client."""

from typing import TYPE_CHECKING

from wxb import lazy
from wxb.errors import DataError, ImageError, ModelError, ResourceError, WxbError

if TYPE_CHECKING:
    from wxb.client import Client, ServiceError
    from wxb.locate import load
    from wxb.model import Model
    from wxb.results import ClassScore, Explanation, Failure, ModelInfo, Prediction
else:
    __getattr__ = lazy.exports(
        __name__,
        client=["Client", "ServiceError"],
        locate=["load"],
        model=["Model"],
        results=["ClassScore", "Explanation", "Failure", "ModelInfo", "Prediction"],
    )

__all__ = [
    "ClassScore",
    "Client",
    "DataError",
    "Explanation",
    "Failure",
    "ImageError",
    "Model",
    "ModelError",
    "ModelInfo",
    "Prediction",
    "ResourceError",
    "ServiceError",
    "WxbError",
    "load",
]
