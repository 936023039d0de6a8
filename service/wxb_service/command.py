"""`wxb serve`"""

import gc
from typing import Any

import click

from wxb_service.settings import Settings, parameters


@click.command()
@parameters
def serve(**options: Any) -> None:
    """Serve models over HTTP.

    MODELS (or WXB_MODELS) is a model file or a folder of them, and is watched for changes. Without
    it, ./models is served, or the bundled models if there are none there.
    """
    gc.disable()  # Until the workers fork: imports make many objects, and next to no garbage.
    from wxb_service.server.runner import run

    run(Settings(**options))
