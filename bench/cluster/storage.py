"""Loading from a store of 50 MB/s a stream and 50 ms a request, on one worker of one thread.

Each time is the fit's own figure for waiting for data.
"""

import argparse
import re
import tempfile
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import fsspec
import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

import sklearnpatch.dask
from bench.cluster import slow_store
from bench.cluster.setup import cluster_of, logged_lines

FILES = 16
FEATURES = [f"x{i}" for i in range(28)]


def write_files(folder: Path, kind: str, rows: int) -> None:
    generator = np.random.default_rng(0)
    for number in range(FILES):
        values = generator.normal(size=(rows // FILES, len(FEATURES) + 1)).astype(np.float32)
        frame = pd.DataFrame(values, columns=[*FEATURES, "y"])
        getattr(frame, f"to_{kind}")(folder / f"{number:02}.{kind}", index=False)


def load(
    client: Any, url: str, kind: str, *, is_slow: bool = True, **options: Any
) -> tuple[float, int]:
    """Return the seconds, and the bytes that the worker fetched."""
    frame = getattr(dd, f"read_{kind}")(url, storage_options={"is_slow": is_slow})
    model = HistGradientBoostingRegressor(max_iter=1, early_stopping=False)
    with logged_lines() as lines:
        sklearnpatch.dask.fit(model, frame[FEATURES], frame.y, **options)
    waited = re.search(r"waiting for data ([\d.]+) (m?)s", lines[-1])
    assert waited
    [fetched] = client.run(slow_store.take_fetched_bytes).values()
    return float(waited[1]) / (1000 if waited[2] else 1), fetched


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench storage", description=__doc__)
    parser.add_argument("--parquet-rows", type=int, default=4_000_000)
    parser.add_argument("--csv-rows", type=int, default=800_000)
    options = parser.parse_args(arguments)
    fsspec.register_implementation("slow", slow_store.SlowStore)
    refetched = 0
    for kind, rows in (("parquet", options.parquet_rows), ("csv", options.csv_rows)):
        with tempfile.TemporaryDirectory() as name, cluster_of(1) as client:
            folder = Path(name)
            write_files(folder, kind, rows)
            url, cache = f"slow://{folder}/*.{kind}", folder / "cache"
            load(client, url, kind, is_slow=False)
            parsing, _ = load(client, url, kind, is_slow=False, streams=4)
            one, _ = load(client, url, kind, streams=1)
            four, size = load(client, url, kind, streams=4)
            load(client, url, kind, cache_dir=cache)
            cached, fetched = load(client, url, kind, cache_dir=cache)
        refetched += fetched
        print(
            f"{kind}, {rows} rows, {size / 1e6:.0f} MB fetched: one stream {one:.2f} s, four "
            f"{four:.2f} s ({one / four:.1f}x; target 3x, or parsing's {parsing:.2f} s); "
            f"cached {cached:.2f} s, with {fetched} bytes fetched",
            flush=True,
        )
    return int(refetched > 0)
