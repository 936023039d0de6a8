"""The optional API key."""

import hmac
from typing import Any

from wxb.errors import WxbError


def check_key(environ: dict[str, Any], key: str) -> None:
    scheme, _, token = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
    given = token.strip().encode("latin-1")
    if not (
        hmac.compare_digest(given, key.strip().encode()) and given and scheme.lower() == "bearer"
    ):
        message = "The API key is missing or wrong. Send 'Authorization: Bearer KEY'."
        raise WxbError(message, "unauthorized", 401)
