"""`wxb serve`: its options, which are also the service's environment variables."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from wxb_service.settings import Settings

_COUNT = click.IntRange(min=1)
_AMOUNT = click.FloatRange(min=0, min_open=True)


class _Port(click.IntRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        # For a Service named wxb, Kubernetes sets WXB_PORT=tcp://10.0.0.1:80 in every pod.
        is_service_link = str(value).startswith("tcp://")
        return super().convert(Settings.port if is_service_link else value, param, ctx)


def _option(name: str, kind: Any, text: str) -> Callable[[Any], Any]:
    field = name.replace("-", "_")
    return click.option(
        f"--{name}",
        type=kind,
        is_flag=kind is bool,
        default=getattr(Settings, field),
        envvar=f"WXB_{field.upper()}",
        show_envvar=True,
        help=text,
    )


@click.command()
@click.argument("models", required=False, envvar="WXB_MODELS", type=click.Path(path_type=Path))
@_option("default", str, "The model that /predict uses.")
@_option("host", str, "The address to listen on.")
@_option("port", _Port(0, 65535), "The port to listen on; 0 picks a free one.")
@_option("workers", _COUNT, "Worker processes; by default, one for each CPU granted.")
@_option("api-key", str, "Require this bearer token. The variable keeps it out of `ps`.")
@_option("access-log", bool, "Log every request.")
@_option("max-body-mb", _AMOUNT, "The largest request body, in MiB.")
@_option("max-images", _COUNT, "The most images in a request.")
@_option("max-megapixels", _AMOUNT, "The largest image.")
@_option("max-request-megapixels", _AMOUNT, "The most pixels in a request.")
@_option("upload-memory-mb", _AMOUNT, "MiB of bodies that a worker holds before it answers 503.")
@_option("timeout", _AMOUNT, "Seconds allowed for the headers, and for a pause in a body.")
@_option("idle-timeout", _AMOUNT, "Seconds before an unused connection is closed.")
def serve(**options: Any) -> None:
    """Serve models over HTTP.

    MODELS (or WXB_MODELS) is a model file or a folder of them, and is watched for changes. Without
    it, ./models is served, or the bundled models if there are none there.
    """
    from wxb_service.server.runner import run

    run(Settings(**options))


def settings_from_environment() -> Settings:
    return Settings(**serve.make_context("serve", []).params)
