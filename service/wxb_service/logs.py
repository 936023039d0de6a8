"""Logs as JSON Lines on standard error, where users' text can never start a line of its own."""

import json
import logging
from datetime import UTC, datetime

logger = logging.getLogger("wxb")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            "pid": record.process,
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def configure() -> None:
    """Give our logger its handler, unless the host program has."""
    if not logger.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(JsonFormatter())
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False


def log(level: int, event: str, cause: BaseException | None = None, **fields: object) -> None:
    logger.log(level, event, exc_info=cause, extra={"fields": fields})
