"""Letting pages of other origins call the service (the Fetch standard's CORS protocol)."""

import re
from typing import Any

_EXPOSED = "X-Request-ID, X-Model-Version, Retry-After, Inference-Header-Content-Length"
_HEADER_NAMES = re.compile(r"[\w, -]+", re.ASCII)


def is_preflight(environ: dict[str, Any]) -> bool:
    """A browser sends no API key with these."""
    return (
        environ["REQUEST_METHOD"] == "OPTIONS" and "HTTP_ACCESS_CONTROL_REQUEST_METHOD" in environ
    )


def headers_for(environ: dict[str, Any], allowed: frozenset[str]) -> list[tuple[str, str]]:
    origin = "*" if "*" in allowed else environ.get("HTTP_ORIGIN", "")
    headers = [("Vary", "Origin")]
    if origin not in allowed:
        return headers
    headers.append(("Access-Control-Allow-Origin", origin))
    if not is_preflight(environ):
        return [*headers, ("Access-Control-Expose-Headers", _EXPOSED)]
    if _HEADER_NAMES.fullmatch(wanted := environ.get("HTTP_ACCESS_CONTROL_REQUEST_HEADERS", "")):
        headers.append(("Access-Control-Allow-Headers", wanted))
    return [
        *headers,
        ("Access-Control-Allow-Methods", "GET, POST"),
        ("Access-Control-Max-Age", "600"),
    ]
