"""Opening an image as a viewer shows it. Needs Pillow."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from pathrec.loaders import limits

_FORMATS = ["JPEG", "PNG", "WEBP", "AVIF", "GIF", "BMP", "TIFF"]


def open_image(path: Path, side: int) -> Image.Image:
    """Upright, in 8-bit RGB, and no larger than `side`. Raises OSError, ValueError or SyntaxError if unreadable."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            opened = Image.open(path, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise ValueError(error) from None
    with opened:
        opened.draft(None, (2 * side, 2 * side))  # a JPEG is then decoded at a fraction of its size
        if opened.width * opened.height > limits.PIXELS:
            raise ValueError(f"it has more than the limit of {limits.PIXELS:,} pixels")
        image = _eight_bit(opened) if opened.mode.startswith(("I", "F")) else opened
        image.thumbnail((side, side))
        image = ImageOps.exif_transpose(image).convert("RGBA")
    # What is transparent is shown on white, whatever colour lies under it.
    return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")


def _eight_bit(grey: Image.Image) -> Image.Image:
    """Pillow's own conversion clips deeper greys at 255, instead of scaling them."""
    values = np.nan_to_num(np.array(grey, np.float32), copy=False)
    ranges = [65535.0] if grey.mode.startswith("I;16") else [1.0, 255.0, 65535.0]
    values *= 255 / next((white for white in ranges if values.max() <= white), values.max())
    image = Image.fromarray(values.clip(0, 255, out=values).round(out=values).astype(np.uint8))
    image.getexif().update(grey.getexif())
    return image
