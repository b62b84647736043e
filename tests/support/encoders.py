"""Real encoders for tests and benchmarks, kept in the git-ignored `.hosts/` folder."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

from filelock import FileLock

from dost_plugin.retrieval.encoders import TOOL_ENCODER

MODELS = Path(__file__).parents[2] / ".hosts" / "models"
_DOWNLOAD = """
import sys
from dost_plugin.retrieval import files
print((files.on_disk(sys.argv[1]) or files.download(sys.argv[1])).tokenizer.parent)
"""


@cache
def minilm() -> str:
    """The folder of the default tool encoder. A child downloads it, because tests run offline."""
    env = {**os.environ, "HF_HUB_CACHE": str(MODELS), "HF_HUB_OFFLINE": "0"}
    done = subprocess.run(
        [sys.executable, "-c", _DOWNLOAD, TOOL_ENCODER], env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@cache
def static_model() -> str:
    """The folder of a model2vec model, made by passing MiniLM's vocabulary through MiniLM."""
    folder, source = MODELS / "static-minilm", Path(minilm())
    with FileLock(MODELS / "static-minilm.lock"):
        if not (folder / "config.json").is_file():
            _distil(source, folder)
    return str(folder)


def _distil(source: Path, folder: Path) -> None:
    import numpy as np
    import onnxruntime
    from model2vec import StaticModel
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(source / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    session = onnxruntime.InferenceSession(str(source / "onnx" / "model_quantized.onnx"))
    size = json.loads((source / "config.json").read_bytes())["vocab_size"]
    first, last = tokenizer.token_to_id("[CLS]"), tokenizer.token_to_id("[SEP]")
    rows = []
    for start in range(0, size, 256):
        ids = np.array([[first, token, last] for token in range(start, min(size, start + 256))])
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        rows.append(session.run(None, feed)[0].mean(axis=1))
    vectors = np.concatenate(rows)
    vectors -= vectors.mean(axis=0)
    # Common tokens count for less. The vocabulary is in order of frequency, after 1,996 special entries.
    rank = np.maximum(np.arange(size) - 1994, 2)
    frequency = 1 / rank / np.log(size)
    vectors *= (1e-4 / (1e-4 + frequency))[:, None]
    StaticModel(vectors.astype(np.float32), tokenizer, normalize=True).save_pretrained(folder)
