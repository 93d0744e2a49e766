"""What an image's own header says of it. No pixel is decoded."""

from __future__ import annotations

import base64
from io import BytesIO
from typing import NamedTuple

_HEAD = 512 * 1024  # characters of base64. A photo's size comes after its metadata, which can be long


class ImageHeader(NamedTuple):
    media_type: str
    width: int  # 0 if the header does not tell
    height: int


def read_image(data: str) -> ImageHeader | None:
    """Give the type and the pixels of an image in base64, of either alphabet. None if it is no known kind of image."""
    # Imported here, since most conversations hold no image and both take a while to load.
    import filetype  # type: ignore[import-untyped, unused-ignore]
    import imagesize  # type: ignore[import-untyped, unused-ignore]

    try:
        head = base64.urlsafe_b64decode(data[:_HEAD] + "==")
    except ValueError:
        return None
    if (kind := filetype.image_match(head)) is None:
        return None
    width, height = imagesize.get(BytesIO(head))
    return ImageHeader(kind.mime.replace("/apng", "/png"), max(width, 0), max(height, 0))
