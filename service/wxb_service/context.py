"""What a route works with."""

from dataclasses import dataclass
from typing import cast

import flask

from wxb_service.lean import request_context
from wxb_service.metrics import Metrics
from wxb_service.settings import Settings
from wxb_service.store import ModelStore


@dataclass(frozen=True)
class Service:
    settings: Settings
    store: ModelStore
    metrics: Metrics


def service_of(app: flask.Flask) -> Service:
    return cast(Service, app.extensions["wxb"])


def current() -> tuple[Service, flask.Request]:
    context = request_context()
    return context.app.extensions["wxb"], context.request
