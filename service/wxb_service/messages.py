"""The shapes of the service's own JSON, for the routes and for the API's description."""

from typing import Annotated

from msgspec import Meta, Struct

from wxb.results import Failure, ModelInfo, Prediction

Base64 = Annotated[str, Meta(description="An image file in base64, or a data: URL.")]


class Images(Struct):
    """One `image`, or a batch of `images`."""

    image: Base64 | None = None
    images: list[Base64] | None = None


class Batch(Struct):
    """In the request's order. A bad image has a failure in its place."""

    model: str
    version: str
    predictions: list[Prediction | Failure]


class Served(Struct):
    default: str | None
    models: list[ModelInfo]


class Live(Struct):
    live: bool = True


class Ready(Live):
    ready: bool = True
