"""The Flask service. `create_app()` suits any WSGI server; `wxb serve` runs it under gunicorn."""

from typing import TYPE_CHECKING

from wxb import lazy

if TYPE_CHECKING:
    from wxb_service.app import create_app
else:
    __getattr__ = lazy.exports(__name__, app=["create_app"])

__all__ = ["create_app"]
