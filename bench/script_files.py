"""The files that bench/scripts reads. real_tables.py and sparse_tables.py credit their sources."""

import importlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize

from bench import real_tables
from bench.datasets import Folders
from bench.sparse_tables import read_glosses

EMBEDDING_COLUMNS = 256


def glosses(_: Folders) -> Any:
    texts, files = read_glosses()
    return importlib.import_module("pandas").DataFrame({"gloss": texts, "topic": files})


def cities(_: Folders) -> Any:
    columns = ["latitude", "longitude", "population", "countrycode"]
    return importlib.import_module("pandas").DataFrame(real_tables.city_records())[columns]


def embeddings(_: Folders) -> Any:
    """The glosses by latent semantic analysis, as float32 rows of unit length."""
    terms = TfidfVectorizer(stop_words="english", dtype=np.float32).fit_transform(read_glosses()[0])
    return normalize(TruncatedSVD(EMBEDDING_COLUMNS, random_state=0).fit_transform(terms))


FILES: dict[str, Callable[[Folders], Any]] = {
    "flights.csv": real_tables.FLIGHTS.read,
    "weather.csv": real_tables.WEATHER.read,
    "loans.csv": real_tables.LOANS.read,
    "cities.csv": cities,
    "glosses.csv": glosses,
    "embeddings.npy": embeddings,
}


def prepare(script: Path, folders: Folders) -> Path:
    """Writes the files that a script names, unless they are cached. Returns their folder."""
    folder = folders.cache / "script-files"
    folder.mkdir(parents=True, exist_ok=True)
    for name, make in FILES.items():
        if f'"{name}"' not in script.read_text() or (folder / name).exists():
            continue
        unfinished = folder / f"unfinished-{name}"
        if name.endswith(".npy"):
            np.save(unfinished, make(folders))
        else:
            make(folders).to_csv(unfinished, index=False)
        unfinished.replace(folder / name)
    return folder
