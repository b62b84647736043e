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
_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON can carry a lone one, and tokenizers refuse it.


class Encoder(ABC):
    """Turns texts into vectors whose dot product is their similarity."""

    _tokenizer: Tokenizer

    def __init__(self, weights: Path) -> None:
        with weights.open("rb") as file:
            self.key = hashlib.file_digest(file, "sha256").hexdigest()
            """Names the weights, so that cached vectors never outlive a change of model."""

    def encode(self, texts: Sequence[str]) -> Vectors:
        """Return a row of length 1 for each of one or more texts. Long texts are cut."""
        return normalise(self._embed([_readable(text) for text in texts]))

    def encode_parts(self, parts: Sequence[str]) -> tuple[Vectors, Vectors]:
        """Return rows for the whole text and each of its parts, and then rows for its smallest pieces."""
        vectors = self.encode(["".join(parts), *parts])
        return vectors, vectors[1:]

    def understands(self, text: str) -> bool:
        """Whether the text is real words. Made-up ones break into scraps, which all have similar vectors."""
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
        options.intra_op_num_threads = 1  # The other cores are the agent's.
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(str(weights), options, ["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]

    def _embed(self, texts: list[str]) -> Vectors:
        # One at a time: an int8 model scales by batch, so a text's vector would depend on its neighbours.
        return np.stack([self._states(self._tokenizer.encode(text).ids).mean(axis=0) for text in texts])

    def encode_parts(self, parts: Sequence[str]) -> tuple[Vectors, Vectors]:
        """One pass serves for all: a part is the mean of its tokens, which are the smallest pieces."""
        tokens = self._tokenizer.encode(_readable("".join(parts)))
        states = self._states(tokens.ids)
        ends = np.cumsum([len(part) for part in parts])
        # For each token, the index of the part that it is in.
        owners = np.searchsorted(ends, [start for start, _ in tokens.offsets], side="right")
        owners[np.array(tokens.special_tokens_mask, bool)] = -1
        sums = [states[owners == number].sum(axis=0) for number in range(len(parts))]
        return normalise(np.stack([states.sum(axis=0), *sums])), normalise(states[owners >= 0])

    def _states(self, tokens: list[int]) -> Vectors:
        ids = np.array([tokens], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        states: Vectors = self._session.run(None, {name: feed[name] for name in self._inputs})[0][0]
        return states


class StaticEncoder(Encoder):
    """A model2vec model: one fixed vector a token, averaged."""

    def __init__(self, weights: Path) -> None:
        from model2vec import StaticModel

        super().__init__(weights)
        self._model = StaticModel.from_pretrained(weights.parent)
        self._tokenizer = self._model.tokenizer

    def _embed(self, texts: list[str]) -> Vectors:
        return np.asarray(self._model.encode(texts), np.float32)


def _readable(text: str) -> str:
    return _SURROGATE.sub(" ", text[:_MAX_CHARACTERS])


def normalise(vectors: Vectors) -> Vectors:
    """Scale each row to length 1. A row of zeros stays as it is."""
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-9), np.float32)
