"""The service's settings and their defaults."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from wxb.limits import Limits

MIB = 2**20


@dataclass(frozen=True)
class Settings:
    """Each field is an option of `wxb serve`, where it is described, and a WXB_* variable."""

    models: Path | None = None
    default: str | None = None
    host: str = "127.0.0.1"
    port: int = 8000
    workers: int | None = None
    api_key: str | None = field(default=None, repr=False)
    access_log: bool = False
    max_body_mb: float = Limits.request_bytes // MIB
    max_images: int = Limits.request_images
    max_megapixels: float = Limits.image_pixels // 10**6
    max_request_megapixels: float = Limits.request_pixels // 10**6
    upload_memory_mb: float = 128
    timeout: float = 10
    idle_timeout: float = 15

    @cached_property
    def limits(self) -> Limits:
        return Limits(
            image_pixels=round(self.max_megapixels * 1e6),
            request_pixels=round(self.max_request_megapixels * 1e6),
            request_bytes=round(self.max_body_mb * MIB),
            request_images=self.max_images,
        )
