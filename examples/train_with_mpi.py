"""Train one classifier on several processes: `mpiexec -n 2 python train_with_mpi.py`."""

import argparse

import numpy as np

import fastcls
from fastcls import nn
from fastcls.distributed import DistributedOptimizer, rank, shard, world_size
from fastcls.training import accuracy

WORDS, TOPICS, LENGTH, BATCH = 20_000, 10, 40, 256


def documents(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return word ids and topics. A third of a document's words belong to its topic."""
    random = np.random.default_rng(seed)
    topics = random.integers(TOPICS, size=count)
    words = random.integers(WORDS, size=(count, LENGTH))
    on_topic = words - words % TOPICS + topics[:, None]
    return np.where(random.random(words.shape) < 1 / 3, on_topic, words), topics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", metavar="FILE", help="where to write the weights")
    arguments = parser.parse_args()

    fastcls.manual_seed(0)
    model = nn.Sequential(nn.EmbeddingBag(WORDS, 32), nn.Linear(32, TOPICS))
    history = fastcls.fit(
        model,
        shard(*documents(20_000, seed=0)),
        validation=shard(*documents(2_000, seed=1), even=False),
        loss=nn.CrossEntropyLoss(),
        optimizer=DistributedOptimizer(fastcls.optim.Adam(model.parameters(), lr=0.03)),
        batch_size=max(1, BATCH // world_size),  # the joined batch is what one process would take
        metrics={"accuracy": accuracy},
        epochs=10,
        patience=2,
    )
    if rank == 0:
        best = history["val_accuracy"][history.best_epoch]
        print(f"ranks: {world_size}, best epoch: {history.best_epoch}, accuracy: {best:.3f}")
        if arguments.save:
            fastcls.save(model.state_dict(), arguments.save)


if __name__ == "__main__":
    main()
