"""Sentence embeddings of WordNet's glosses, which `sparse_tables.py` credits.

The model is all-MiniLM-L6-v2, by the Sentence Transformers project (Apache 2.0), as converted to
ONNX by Xenova. Hugging Face's client keeps it in the user's cache.
"""

import importlib

import numpy as np
from sklearn.preprocessing import normalize

from bench.datasets import Dataset, Folders, Matrix
from bench.sparse_tables import read_glosses

MODEL = "Xenova/all-MiniLM-L6-v2"
BATCH = 64


def embed(_: Folders) -> Matrix:
    """The mean of each gloss's token vectors, scaled to unit length."""
    download = importlib.import_module("huggingface_hub").hf_hub_download
    tokenizers, runtime = map(importlib.import_module, ("tokenizers", "onnxruntime"))
    tokenizer = tokenizers.Tokenizer.from_file(download(MODEL, "tokenizer.json")).compile()
    session = runtime.InferenceSession(download(MODEL, "onnx/model.onnx"))
    encodings = tokenizer.encode_batch(read_glosses()[0], padding=None)
    tokens = [encoding.ids for encoding in encodings]
    lengths = np.array([len(ids) for ids in tokens])
    X = np.empty((len(tokens), session.get_outputs()[0].shape[-1]), np.float32)
    # A batch has glosses of one length, so it needs no padding.
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        for batch in np.array_split(rows, -(-len(rows) // BATCH)):
            ids = np.array([tokens[row] for row in batch])
            inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            X[batch] = session.run(None, inputs)[0].mean(axis=1)
    return normalize(X)


GLOSS_EMBEDDINGS = Dataset("gloss-embeddings", embed)


def gloss_embeddings(rows: int) -> Dataset:
    return Dataset(
        f"{GLOSS_EMBEDDINGS.name}-{rows}",
        lambda folders: np.load(GLOSS_EMBEDDINGS.cached(folders))[:rows],
    )
