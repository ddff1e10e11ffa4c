"""An image reaches the encoder as a viewer would show it."""

import numpy as np
import pytest

Image = pytest.importorskip("PIL.Image")

from pathrec.loaders import limits  # noqa: E402
from pathrec.loaders.features.images import open_image  # noqa: E402

GREYS = np.arange(0, 256, 17).reshape(2, 8)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("8.png", GREYS.astype(np.uint8)),
        ("16.png", (GREYS * 257).astype(np.uint16)),
        ("16.tif", (GREYS * 257).astype(">u2")),
        ("32.tif", (GREYS * 257).astype(np.int32)),
        ("float.tif", (GREYS / 255).astype(np.float32)),
    ],
)
def test_greys_of_any_depth_are_the_same_upright_picture(tmp_path, name, values):
    exif = Image.Exif()
    exif[0x0112] = 3  # upside down
    Image.fromarray(values).save(tmp_path / name, exif=exif)
    np.testing.assert_array_equal(np.asarray(open_image(tmp_path / name, 64))[..., 0], GREYS[::-1, ::-1])


def test_too_many_pixels_are_refused_unless_they_can_be_decoded_smaller(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "PIXELS", 10_000)
    for name in ("big.png", "big.jpg"):
        Image.new("RGB", (400, 400)).save(tmp_path / name)
    assert open_image(tmp_path / "big.jpg", 20).size == (20, 20)
    with pytest.raises(ValueError, match="limit of 10,000 pixels"):
        open_image(tmp_path / "big.png", 20)
