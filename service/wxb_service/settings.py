"""The service's settings and their defaults."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import click

from wxb.limits import Limits
from wxb.options import Command, Number, check, flags, option

MIB = 2**20

_COUNT = click.IntRange(min=1)
_AMOUNT = Number(min=0, min_open=True)


class _Port(click.IntRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        # For a Service named wxb, Kubernetes sets WXB_PORT=tcp://10.0.0.1:80 in every pod.
        is_service_link = str(value).startswith("tcp://")
        return super().convert(Settings.port if is_service_link else value, param, ctx)


class _Origins(click.ParamType):  # type: ignore[type-arg]
    name = "url"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        """Spelt as browsers send them."""
        origins = [origin.lower().rstrip("/") for origin in value.replace(",", " ").split()]
        for origin in origins:
            if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[\w.:\[\]-]+", origin, re.ASCII):
                self.fail(f"{origin!r} is not an origin, such as https://example.com.", param, ctx)
        return ",".join(
            re.sub("^(http:.*):80$|^(https:.*):443$", r"\1\2", each) for each in origins
        )


@dataclass(frozen=True)
class Settings:
    """Each is a flag of `wxb serve`, a WXB_* variable and a keyword of `create_app`."""

    models: Path | None = None
    default: str | None = option(None, click.STRING, "The model that /predict uses.")
    host: str = option("127.0.0.1", click.STRING, "The address to listen on.")
    port: int = option(8000, _Port(0, 65535), "The port to listen on; 0 picks a free one.")
    workers: int | None = option(
        None, _COUNT, "Worker processes; by default, one for each CPU granted."
    )
    api_key: str | None = option(
        None,
        click.STRING,
        "Require this bearer token. The variable keeps it out of `ps`.",
        secret=True,
    )
    cors_origin: str | None = option(
        None, _Origins(), "Let pages of these origins call the service. Separate them by commas."
    )
    access_log: bool = option(False, click.BOOL, "Log every request.")
    max_body_mb: float = option(
        Limits.request_bytes // MIB, _AMOUNT, "The largest request body, in MiB."
    )
    max_images: int = option(Limits.request_images, _COUNT, "The most images in a request.")
    max_megapixels: float = option(Limits.image_pixels // 10**6, _AMOUNT, "The largest image.")
    max_request_megapixels: float = option(
        Limits.request_pixels // 10**6, _AMOUNT, "The most pixels in a request."
    )
    upload_memory_mb: float = option(
        128, _AMOUNT, "MiB of bodies that a worker holds before it answers 503."
    )
    timeout: float = option(
        10, _AMOUNT, "Seconds allowed for the headers, and for a pause in a body."
    )
    idle_timeout: float = option(15, _AMOUNT, "Seconds before an unused connection is closed.")

    def __post_init__(self) -> None:
        check(self)

    @cached_property
    def origins(self) -> frozenset[str]:
        return frozenset((self.cors_origin or "").split(","))

    @cached_property
    def limits(self) -> Limits:
        return Limits(
            image_pixels=round(self.max_megapixels * 1e6),
            request_pixels=round(self.max_request_megapixels * 1e6),
            request_bytes=round(self.max_body_mb * MIB),
            request_images=self.max_images,
        )


def from_environment() -> dict[str, Any]:
    """The settings as `wxb serve` would take them from the WXB_* variables."""
    return click.command()(parameters(lambda: None)).make_context("wxb", []).params


def parameters(command: Command) -> Command:
    """Give a command the argument and the flags of `wxb serve`."""
    path = click.Path(path_type=Path)
    models = click.argument("models", required=False, envvar="WXB_MODELS", type=path)
    return models(flags(Settings, "WXB_")(command))
