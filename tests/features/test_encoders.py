"""These download three small pretrained models on their first run."""

import json

import numpy as np
import pytest

from pathrec import _files
from pathrec.errors import InputError
from pathrec.loaders.features import FeatureSource, encoders, read_feature

Image = pytest.importorskip("PIL.Image")
pytestmark = pytest.mark.skipif(not encoders.find_spec("sentence_transformers"), reason="needs the encoders extra")

TEXTS = ["A wizard goes to a school of magic.", "Quarterly tax forms.", " ", "Young witches learn their spells."]


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.setattr(_files, "downloads", lambda: tmp_path / "cache")

    def read(cells=TEXTS, **source):
        ids = np.array(list("abçd"), object)
        return read_feature("f", FeatureSource(**source), ids=ids, column=lambda name: cells, folder=tmp_path)

    return read


@pytest.fixture
def encoded(monkeypatch):
    """All that reaches a model."""
    seen, encode = [], encoders.Encoder.encode
    monkeypatch.setattr(encoders.Encoder, "encode", lambda self, batch: (seen.extend(batch), encode(self, batch))[1])
    return seen


@pytest.fixture
def pictures(tmp_path):
    folder = tmp_path / "pictures"
    folder.mkdir()
    stripes = np.tile(np.arange(64) // 4 % 2 * 255, (64, 1)).astype(np.uint8)
    Image.fromarray(stripes).save(folder / "a.png")
    Image.fromarray(stripes).convert("CMYK").save(folder / "b.JPG")
    Image.new("RGBA", (50, 80), "red").save(folder / "c\u0327.webp")  # as macOS spells it
    (folder / "d.jpg").write_text("<html>Not found</html>")
    return folder


def cosine(first, second):
    return first @ second / np.linalg.norm(first) / np.linalg.norm(second)


def test_text_is_encoded_by_meaning_and_only_once(read, encoded, tmp_path):
    feature, vectors = read(text="plot")
    assert (feature.width, feature.encoder) == (384, "sentence-transformers/all-MiniLM-L6-v2")
    assert cosine(vectors[0], vectors[3]) > cosine(vectors[0], vectors[1]) + 0.3 and not vectors[2].any()

    (tmp_path / "plots.dat").write_text(f"d::{TEXTS[0]}\nb::Something new.\nzz::Of no node.\n")
    encoded.clear()
    _, again = read(file="plots.dat", separator="::", id=1, text=2)
    assert encoded == ["Something new."]
    assert (again[3] == vectors[0]).all() and again[1].any() and not again[0].any()


@pytest.mark.parametrize(("encoder", "width"), [("timm/resnet18.a1_in1k", 512), (None, 384)])
def test_images_are_encoded_and_an_unreadable_one_is_named(read, pictures, encoded, caplog, capfd, encoder, width):
    _, vectors = read(images="pictures", encoder=encoder)
    assert not capfd.readouterr().err and "random" not in caplog.text
    assert vectors.shape == (4, width) and vectors[:3].any(axis=1).all() and not vectors[3].any()
    assert "d.jpg" in caplog.text
    assert cosine(vectors[0], vectors[1]) > cosine(vectors[0], vectors[2]) + 0.1

    encoded.clear()
    (pictures / "c\u0327.webp").rename(pictures / "renamed.webp")
    _, again = read(
        ["pictures\\renamed.webp", "pictures/gone.png", "", "pictures/a.png"], image="file", encoder=encoder
    )
    assert not encoded and "gone.png" in caplog.text
    np.testing.assert_array_equal(again, vectors[[2, 3, 3, 0]])


def test_a_local_model_is_used_until_its_files_change(read, pictures, tmp_path):
    transformers = pytest.importorskip("transformers")
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    transformers.ConvNextImageProcessor().save_pretrained(tmp_path / "model")
    found = []
    for _ in range(2):
        transformers.ResNetModel(config).save_pretrained(tmp_path / "model")
        found.append(read(images="pictures", encoder="model")[1])
    assert found[0].shape == (4, 8) and not np.allclose(*found)


def test_pickled_weights_and_a_models_own_code_are_refused(read, tmp_path):
    model = tmp_path / "model"
    model.mkdir()
    (model / "pytorch_model.bin").touch()
    with pytest.raises(InputError, match="safetensors"):
        read(text="plot", encoder="model")
    (model / "model.safetensors").touch()
    (model / "modules.json").write_text(json.dumps([{"type": "own.Module", "path": "", "name": "0"}]))
    with pytest.raises(InputError, match="code of its own"):
        read(text="plot", encoder="model")


def test_mistakes_are_named_before_any_model_is_loaded(read, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="no folder"):
        read(images="absent")
    with pytest.raises(InputError, match="holds no image"):
        read(images=".")
    with pytest.raises(InputError, match="is no folder beside the manifest"):
        read(text="plot", encoder="./models/absent")
    monkeypatch.setattr(encoders, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"pip install '.\[encoders\]'"):
        read(text="plot")
