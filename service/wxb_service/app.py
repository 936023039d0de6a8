"""The application factory."""

import os
from pathlib import Path
from typing import Any

import flask

from wxb_service import errors, hooks, logs
from wxb_service.context import Service
from wxb_service.lean import LeanFlask
from wxb_service.metrics import Metrics
from wxb_service.routes import inference, models, pages, predict, probes
from wxb_service.scheduler import costs
from wxb_service.settings import Settings, from_environment
from wxb_service.store import ModelStore


def create_app(models: str | os.PathLike[str] | None = None, **options: Any) -> flask.Flask:
    """The app for any WSGI server. `options` are `Settings` fields; they beat WXB_* variables."""
    if models is not None:
        options["models"] = Path(models)
    return build_app(Settings(**from_environment() | options))


def build_app(settings: Settings) -> flask.Flask:
    logs.configure()
    costs.machine()
    store = ModelStore(settings.models, settings.default)
    metrics = Metrics(store)
    store.on_failure = metrics.load_failures.inc
    store.report({}, list(store.bad))

    app = LeanFlask(__name__, static_folder=None)
    app.extensions["wxb"] = Service(settings, store, metrics)
    app.url_map.merge_slashes = False  # Merging answers with a redirect, which loses a POST.
    app.before_request(hooks.admit)
    app.after_request(hooks.record)
    app.register_error_handler(Exception, errors.answer_error)
    for module in predict, models, inference, probes, pages:
        app.register_blueprint(module.blueprint)
    app.seal()
    return app
