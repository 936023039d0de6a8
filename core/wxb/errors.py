"""Errors that a user can act on. Each has a stable code, and the HTTP status that fits it."""

import errno


class WxbError(Exception):
    """The message names what came, what was expected and what to do."""

    code = "invalid_request"
    status = 400

    def __init__(self, message: str, code: str | None = None, status: int | None = None) -> None:
        super().__init__(message)
        self.code = code or self.code
        self.status = status or self.status


class ImageError(WxbError):
    """Bytes that are not a picture we can use."""

    code = "corrupt_image"

    def bare(self) -> "ImageError":
        """A copy to keep. The original's traceback would hold a half-decoded photo in memory."""
        return ImageError(str(self), self.code, self.status)


class ModelError(WxbError):
    """A model file that is missing, damaged or too new."""

    code = "invalid_model"


class DataError(WxbError):
    """A data set that cannot be trained on or evaluated."""

    code = "invalid_data"


class ResourceError(WxbError):
    """The machine has run out of something. That is no fault of the input, which may be retried."""

    code = "out_of_resources"
    status = 503


_SHORTAGES = {
    errno.ENOMEM: "memory",
    errno.ENOSPC: "disk space",
    errno.EDQUOT: "disk space",
    errno.EFBIG: "room under its limit on file size",
    errno.EMFILE: "file descriptors (see ulimit -n)",
    errno.ENFILE: "file descriptors",
}


def check_resources(error: BaseException) -> None:
    """Raises ResourceError if that is what `error` comes to. Ask before blaming a file."""
    number = errno.ENOMEM if isinstance(error, MemoryError) else getattr(error, "errno", None)
    if number in _SHORTAGES:
        message = f"The machine has run out of {_SHORTAGES[number]}. Free some, and try again."
        raise ResourceError(message) from error
