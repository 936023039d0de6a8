"""What input is accepted, and how much."""

from dataclasses import dataclass

MAX_SIDE = 65_535
"""JPEG's own limit. Resizing needs memory in proportion to the longer side."""


@dataclass(frozen=True)
class Limits:
    image_pixels: int = 64_000_000
    request_pixels: int = 256_000_000
    request_bytes: int = 32 * 2**20
    request_images: int = 1024
