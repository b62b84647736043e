"""Finds a model's files: in a folder, in the Hugging Face cache, or on the hub."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from dost_plugin.core.errors import DostError

# The int8 exports come first: they are a quarter of the size.
_ONNX = (
    "onnx/model_quantized.onnx",
    "model_quantized.onnx",
    "onnx/model_quint8_avx2.onnx",
    "onnx/model.onnx",
    "model.onnx",
)
_EXPECTED = "tokenizer.json and either an ONNX export or a model2vec model"


@dataclass(frozen=True)
class ModelFiles:
    weights: Path
    tokenizer: Path


def on_disk(name: str) -> ModelFiles | None:
    """Find a model without using the network. None means that it must be downloaded."""
    from huggingface_hub import try_to_load_from_cache

    folder = Path(name).expanduser()
    if folder.is_dir():
        if files := _find_files(lambda file: folder / file if (folder / file).is_file() else None):
            return files
        raise DostError(f"the folder must hold {_EXPECTED}")
    if folder.is_absolute() or name.startswith("."):
        raise DostError("there is no such folder")

    def cached(file: str) -> Path | None:
        path = try_to_load_from_cache(name, file)
        return Path(path) if isinstance(path, str) else None

    return _find_files(cached)


def download(name: str) -> ModelFiles:
    # File by file: `snapshot_download` uses a thread pool, which Python would wait for at exit.
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, LocalEntryNotFoundError

    def fetch(file: str) -> Path | None:
        try:
            return Path(hf_hub_download(name, file))
        except LocalEntryNotFoundError as error:
            if isinstance(error.__cause__, HfHubHTTPError) and error.__cause__.response.status_code == 404:
                return None  # This is how a mirror says that the model lacks the file.
            raise DostError(f"the hub did not serve it: {error.__cause__ or error}") from error
        except EntryNotFoundError:
            return None

    if files := _find_files(fetch):
        return files
    raise DostError(f"the repository must hold {_EXPECTED}")


def _find_files(fetch: Callable[[str], Path | None]) -> ModelFiles | None:
    config = fetch("config.json")
    tokenizer = fetch("tokenizer.json")
    if not tokenizer:
        return None
    # A model2vec repository may carry an ONNX export too, and a transformer has safetensors of its own.
    is_static = config and json.loads(config.read_bytes()).get("model_type", "model2vec") == "model2vec"
    candidates = ("model.safetensors",) if is_static else _ONNX
    for candidate in candidates:
        if weights := fetch(candidate):
            return ModelFiles(weights, tokenizer)
    return None
