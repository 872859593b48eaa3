"""Score a partitioned Parquet data set with Dask, with one `Predictor` to a worker.

Without arguments, it makes up a model and some customers, and scores those.
"""

import argparse
import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster, Worker, WorkerPlugin, get_worker

import fastcls


class Model(WorkerPlugin):
    """Loads the model once in each worker, also in one that joins later or is restarted."""

    name = "fastcls-model"

    def __init__(self, predictor: fastcls.Predictor) -> None:
        self.predictor = predictor  # It pickles, so the workers need no copy of the file.

    def setup(self, worker: Worker) -> None:
        fastcls.set_num_threads(1)  # Dask already runs a task on each core.


def score(rows: pd.DataFrame, predictor: fastcls.Predictor, keep: list[str]) -> pd.DataFrame:
    """Return the columns `keep` and each class's probability, under the index of `rows`."""
    names = [f"p_{label}" for label in predictor.label_names_ or predictor.classes_]
    probabilities = predictor.predict_proba(rows) if len(rows) else np.empty((0, len(names)))
    return rows[keep].assign(**dict(zip(names, probabilities.T.astype(np.float32), strict=True)))


def score_on_worker(rows: pd.DataFrame, keep: list[str]) -> pd.DataFrame:
    return score(rows, get_worker().plugins[Model.name].predictor, keep)


def score_data_set(client: Client, model: Path, data: Path, output: Path, keep: list[str]) -> None:
    """Write a file of scores to `output` for each partition of `data`."""
    predictor = fastcls.Predictor.load(model)
    client.register_plugin(Model(predictor))
    rows = dd.read_parquet(data)
    columns = score(dd.utils.make_meta(rows), predictor, keep)
    rows.map_partitions(score_on_worker, keep, meta=columns).to_parquet(output)


def make_up(folder: Path) -> tuple[Path, Path]:
    """Write a model and a data set, of whose partitions one is empty and one has no values."""
    random, count = np.random.default_rng(0), 6000
    city, income = random.choice(["Oslo", "Lima", "Pune"], count), random.normal(3000, 900, count)
    rows = pd.DataFrame({"id": range(count), "city": city, "income": income})
    plans = np.where(income + 900 * (city == "Oslo") > 3400, "premium", "basic")
    classifier = fastcls.TabularClassifier(drop=["id"], preset="fast", random_state=0)
    classifier.fit(rows[:2000], plans[:2000]).save(folder / "model.fastcls")

    rows.loc[5990:, ["city", "income"]] = None
    (folder / "customers").mkdir()
    for i, part in enumerate([rows[2000:4000], rows[:0], rows[4000:5990], rows[5990:]]):
        part.to_parquet(folder / "customers" / f"part.{i}.parquet", index=False)
    return folder / "model.fastcls", folder / "customers"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, help="a saved classifier")
    parser.add_argument("data", nargs="?", type=Path, help="a folder of Parquet files")
    parser.add_argument("output", nargs="?", type=Path, help="a new folder for the scores")
    parser.add_argument("--keep", nargs="*", default=["id"], help="columns that identify a row")
    parser.add_argument("--workers", type=int, default=2, help="processes, at most one a core")
    arguments = parser.parse_args()
    if arguments.model and not arguments.output:
        parser.error("give a model, its data and an output, or none of them")
    if arguments.output and arguments.output.exists():
        parser.error(f"{arguments.output} exists, and its files would mix with the scores")

    with tempfile.TemporaryDirectory() as scratch:
        paths = (arguments.model, arguments.data) if arguments.model else make_up(Path(scratch))
        output = arguments.output or Path(scratch, "scores")
        cluster = LocalCluster(
            n_workers=arguments.workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # Its health checks stay on.
        )
        with cluster, Client(cluster) as client:
            score_data_set(client, *paths, output, arguments.keep)
            scores = dd.read_parquet(output)
            print(scores.head(npartitions=-1), f"scored {len(scores):,} rows", sep="\n")


if __name__ == "__main__":
    main()
