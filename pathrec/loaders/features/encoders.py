"""Pretrained models from Hugging Face or a folder. Only safetensors weights are read, and no model's own code runs."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from pathrec._downloads import failure_cause
from pathrec._progress import track
from pathrec._types import Array
from pathrec.errors import missing_extra
from pathrec.loaders.features.source import FeatureInput, some

_DOWNLOADED = ["*.safetensors", "*.json", "*.txt", "*.model"]
_LARGEST_SIDE = 1024


class Encoder(ABC):
    """The model is loaded only when something is not in the cache."""

    default: ClassVar[str]
    needs: ClassVar[tuple[str, ...]]

    def __init__(self, feature: FeatureInput) -> None:
        if not all(map(find_spec, ("torch", "transformers", *self.needs))):
            raise missing_extra(f"Encoding the feature {feature.name!r}", "encoders")
        self.feature, self.name = feature, feature.source.encoder or self.default
        local = feature.path(self.name)
        self.folder = local if local.is_dir() else self._download()
        if not any(self.folder.glob("*.safetensors")) or any(
            not any(pickled.parent.glob("*.safetensors")) for pickled in self.folder.glob("*/pytorch_model.bin")
        ):
            raise feature.error(
                f"the encoder {self.name!r} has no weights in safetensors format. Other formats can run code, "
                "so they are not read. Convert it, or name another."
            )

    def _download(self) -> Path:
        from huggingface_hub import snapshot_download
        from huggingface_hub.errors import RepositoryNotFoundError
        from huggingface_hub.utils.tqdm import disable_progress_bars

        try:
            with track(f"Fetching {self.name}"), disable_progress_bars():
                return Path(snapshot_download(self.name, allow_patterns=_DOWNLOADED))
        except Exception as error:  # from the hub, or from whichever HTTP library it uses
            # The hub asks for credentials for a name that does not exist.
            cause = None if isinstance(error, RepositoryNotFoundError) else failure_cause(error)
            raise self.feature.error(
                f"the encoder {self.name!r} is no folder beside the manifest, and could not be fetched from "
                f"Hugging Face: {cause or f'{_first_line(error)}. Check the name'}."
            ) from error

    @property
    def fingerprint(self) -> str:
        """Changes when the model's files do."""
        files = sorted(file for pattern in _DOWNLOADED for file in self.folder.rglob(pattern))
        described = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        return hashlib.sha256(repr((self.feature.source.form, described)).encode()).hexdigest()[:32]

    @cached_property
    def _model(self) -> Callable[[list[Any]], Any]:
        with _quiet_transformers():
            return self._load()

    def encode(self, batch: list[Any]) -> Array:
        import torch

        try:
            with torch.inference_mode():
                vectors = self._model(batch).float().cpu().numpy()
            if not np.isfinite(vectors).all():
                raise ValueError("it gave NaN")
        except Exception as error:  # a model of the wrong kind may fail in any way
            raise self.feature.error(
                f"{self.name!r} cannot encode {self.feature.source.form} ({_first_line(error)}). "
                f"Name an `encoder` such as {self.default}."
            ) from error
        return vectors

    def prepare(self, content: Any) -> Any:
        """What the model takes, or None to skip this content."""
        return content

    @abstractmethod
    def _load(self) -> Callable[[list[Any]], Any]: ...


class TextEncoder(Encoder):
    default = "sentence-transformers/all-MiniLM-L6-v2"
    needs = ("sentence_transformers",)

    def _load(self) -> Callable[[list[Any]], Any]:
        import torch
        from sentence_transformers import SentenceTransformer

        from pathrec._gpu import automatic_device

        # The library would import whatever a folder's list of modules names.
        for listing in self.folder.glob("modules.json"):
            if not all(part["type"].startswith("sentence_transformers.") for part in json.loads(listing.read_bytes())):
                raise ValueError("it brings code of its own")
        device = automatic_device() if torch.cuda.is_available() else None  # its own choice includes Apple's MPS
        model = SentenceTransformer(
            str(self.folder), device=device, trust_remote_code=False, model_kwargs={"use_safetensors": True}
        )
        return lambda texts: model.encode(texts, batch_size=len(texts), convert_to_tensor=True, show_progress_bar=False)


class ImageEncoder(Encoder):
    default = "facebook/dinov2-small"
    needs = ("timm", "PIL")

    @property
    def fingerprint(self) -> str:
        return f"{super().fingerprint}-2"  # the version of how images are prepared

    def prepare(self, content: Path) -> Any:
        from pathrec.loaders.features.images import open_image

        try:
            return open_image(content, _LARGEST_SIDE)
        except (OSError, ValueError, SyntaxError) as error:
            self.feature.warn(f"skipped the image {content}, which cannot be read ({_first_line(error)}).")
            return None

    def _load(self) -> Callable[[list[Any]], Any]:
        from transformers import AutoImageProcessor, AutoModel

        from pathrec._gpu import automatic_device

        device = automatic_device()
        processor = AutoImageProcessor.from_pretrained(self.folder, trust_remote_code=False)
        model, loaded = AutoModel.from_pretrained(
            self.folder, trust_remote_code=False, use_safetensors=True, output_loading_info=True
        )
        model = model.to(device).eval()
        # A classifier's checkpoint has no weights for the pooling layer, which would then be random.
        pools = not any("pooler" in key for key in loaded["missing_keys"])
        if missing := sorted(key for key in loaded["missing_keys"] if "pooler" not in key):
            self.feature.warn(f"the encoder {self.name!r} has no weights for {some(missing)}, so those are random.")
        run = getattr(model, "get_image_features", model)  # of a model that also reads text, such as CLIP

        def encode(images: list[Any]) -> Any:
            output = run(pixel_values=processor(images, return_tensors="pt")["pixel_values"].to(device, model.dtype))
            return output.pooler_output.flatten(1) if pools else output.last_hidden_state[:, 0]

        return encode


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    """Its bars would break into ours, and it reports every classifier's unused last layer."""
    from transformers.utils import logging

    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0][:200] or type(error).__name__
