"""Inputs for the benchmarks."""

import re
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
import scipy

KINDS = ("mixture", "noise", "heavy-tails", "low-rank", "rounded")


class Unavailable(Exception):
    """A row needs data or a program that this machine lacks."""


def synthetic(kind: str, rows: int, columns: int, dtype: str = "float64") -> np.ndarray:
    rng = np.random.default_rng([rows, columns])
    if kind == "heavy-tails":
        return rng.standard_t(2, (rows, columns)).astype(dtype)
    table = rng.normal(size=(rows, columns))
    if kind == "low-rank":
        rank = max(1, min(8, columns // 2))
        table = 0.05 * table + rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, columns))
    if kind in ("mixture", "rounded"):
        table += rng.normal(scale=3, size=(50, columns))[rng.integers(50, size=rows)]
    if kind == "rounded":
        table = table.round(1)
        table[rng.integers(rows, size=rows // 20)] = table[rng.integers(rows, size=rows // 20)]
    return table.astype(dtype, copy=False)


def shared(name: str) -> pd.DataFrame:
    """A real table, whose licence keeps it out of the repository."""
    path = Path(__file__).resolve().parents[2] / "shared" / "data" / f"{name}.csv"
    if not path.exists():
        raise Unavailable(f"needs ../shared/data/{name}.csv")
    return pd.read_csv(path, index_col=None if name == "iris" else 0)


def pixels() -> np.ndarray:
    """The 273,280 colours of a photograph that ships with scikit-learn."""
    from sklearn.datasets import load_sample_image

    return load_sample_image("china.jpg").reshape(-1, 3).astype("float64")


def embeddings() -> np.ndarray:
    """all-MiniLM-L6-v2 vectors of up to 8,000 sentences from SciPy's source, kept in target/."""
    cache = Path(__file__).resolve().parents[1] / "target" / "embeddings.npy"
    if not cache.exists():
        text = " ".join(path.read_text() for path in sorted(Path(scipy.__path__[0]).rglob("*.py")))
        sentences = re.findall(r"[A-Z][a-z]+(?: [a-z,]+){4,14}\.", " ".join(text.split()))
        cache.parent.mkdir(exist_ok=True)
        np.save(cache, _embed(list(dict.fromkeys(sentences))[:8000]))
    return np.load(cache)


def _embed(sentences: list[str]) -> np.ndarray:
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    name = "Xenova/all-MiniLM-L6-v2"
    tokenizer = Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))
    tokenizer.padding = None
    encode = tokenizer.compile().encode
    model = InferenceSession(hf_hub_download(name, "onnx/model.onnx"))
    encoded = sorted((encode(sentence).ids for sentence in sentences), key=len)
    vectors = []
    for _, same_length in groupby(encoded, len):
        ids = np.array(list(same_length))
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        vectors.append(model.run(None, inputs)[0].mean(axis=1))
    return np.random.default_rng(0).permutation(np.vstack(vectors))
