"""The two kinds of encoder. Neither needs PyTorch."""

import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

Vectors = NDArray[np.float32]

MAX_TOKENS = 256
_MAX_CHARACTERS = MAX_TOKENS * 16
_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON can carry a lone one; tokenizers refuse it


class Encoder(ABC):
    """Turns texts into vectors whose dot product is their similarity."""

    _tokenizer: Tokenizer

    def __init__(self, weights: Path) -> None:
        with weights.open("rb") as file:
            self.key = hashlib.file_digest(file, "sha256").hexdigest()
            """Names the weights, so that cached vectors never outlive a change of model."""

    def encode(self, texts: Sequence[str]) -> Vectors:
        """One row of unit length for each of one or more texts. Long texts are cut."""
        return unit(self._embed([_SURROGATE.sub(" ", text[:_MAX_CHARACTERS]) for text in texts]))

    def understands(self, text: str) -> bool:
        """False for made-up words. They break into scraps, whose vector is close to any other jumble."""
        if not text.isascii():
            return True
        return len(text) >= 2.5 * len(self._tokenizer.encode(text, add_special_tokens=False).ids)

    @abstractmethod
    def _embed(self, texts: list[str]) -> Vectors: ...


class OnnxEncoder(Encoder):
    """A sentence transformer with mean pooling, run by onnxruntime."""

    def __init__(self, weights: Path, tokenizer: Path) -> None:
        import onnxruntime

        super().__init__(weights)
        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(MAX_TOKENS)
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the other cores are the agent's
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]

    def _embed(self, texts: list[str]) -> Vectors:
        # One at a time: an int8 model scales by batch, so a text's vector would depend on its neighbours.
        return np.stack([self._embed_one(text) for text in texts])

    def _embed_one(self, text: str) -> Vectors:
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        states = self._session.run(None, {name: feed[name] for name in self._inputs})[0]
        vector: Vectors = states[0].mean(axis=0)
        return vector


class StaticEncoder(Encoder):
    """A model2vec model: one fixed vector a token, averaged."""

    def __init__(self, weights: Path) -> None:
        from model2vec import StaticModel

        super().__init__(weights)
        self._model = StaticModel.from_pretrained(weights.parent)
        self._tokenizer = self._model.tokenizer

    def _embed(self, texts: list[str]) -> Vectors:
        return np.asarray(self._model.encode(texts), np.float32)


def unit(vectors: Vectors) -> Vectors:
    """Each row scaled to length 1; a row of zeros stays."""
    scaled: Vectors = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9)
    return scaled
