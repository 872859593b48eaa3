"""What test_distributed.py starts: `mpiexec -n N python distributed_cases.py DIR CASE`."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mpi4py import MPI

import fastcls
from fastcls import nn, optim
from fastcls.distributed import DistributedOptimizer, broadcast, group, rank, shard, world_size
from fastcls.distributed.sharding import rows_of
from fastcls.nn import functional as F
from fastcls.ops.rows import RowGradient
from fastcls.training import accuracy
from fastcls.utils.data import DataLoader, TensorDataset

WORLD = MPI.COMM_WORLD
BATCH = 8
seeded = settings(derandomize=True, database=None, deadline=None)


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.bag = nn.Embedding(50, 6, padding_idx=0), nn.EmbeddingBag(50, 5)
        self.gru, self.head = nn.GRU(6, 5, batch_first=True), nn.Linear(5, 4)

    def forward(self, ids):
        return self.head(self.gru(self.words(ids))[1][-1] + self.bag(ids))


def dataset(rows, seed=0):
    ids = np.random.default_rng(seed).integers(50, size=(rows, 7))
    return ids, ids[:, -1] % 4


def network(seed):
    fastcls.manual_seed(seed)
    return Network()


def flat(model):
    return np.concatenate([value.numpy().ravel() for value in model.state_dict().values()])


def assert_same_on_all_ranks(value):
    for other in WORLD.allgather(value):
        np.testing.assert_equal(value, other)


def assert_close(model, reference):
    assert_same_on_all_ranks(flat(model))
    np.testing.assert_allclose(flat(model), flat(reference), rtol=0, atol=1e-5)


def train(model, optimizer, data, batch_size=BATCH, **options):
    options = {"epochs": 3, "shuffle": False, "loss": F.cross_entropy} | options
    return fastcls.fit(model, data, optimizer=optimizer, batch_size=batch_size, **options)


def joined_batches(folder):
    data, held = dataset(30 * BATCH + 6), dataset(31, seed=1)  # the last batch is short
    for make, clip in [
        (lambda p: optim.SGD(p, 0.1), None),
        (lambda p: optim.SGD(p, 0.1, momentum=0.9, weight_decay=0.01), 0.2),
        (lambda p: optim.Adam(p, 0.003), 0.2),
    ]:
        model, alone, histories = network(seed=rank), network(seed=0), []
        for module, optimizer, rows, validation, size in [
            (
                model,
                DistributedOptimizer(make(model.parameters())),
                shard(*data),
                shard(*held, even=False),
                BATCH,
            ),
            (alone, make(alone.parameters()), data, held, BATCH * world_size),
        ]:
            options = {"validation": validation, "clip_norm": clip}
            options["scheduler"] = optim.lr_scheduler.StepLR(optimizer, 10, 0.8)
            histories.append(train(module, optimizer, rows, size, **options))
        assert_close(model, alone)
        assert np.abs(flat(model) - flat(network(seed=0))).max() > 0.01
        for name in ("loss", "val_loss", "lr", "step"):
            np.testing.assert_allclose(histories[0][name], histories[1][name], atol=1e-5)


FORMS = st.sampled_from(["none", "rows", "no rows", "array", "tensor"])


def gradients_of_any_form(folder):
    shapes = [(5, 3, np.float32), (4, 1, np.float32), (6, 2, np.float64)]
    tables = [nn.Parameter(np.zeros((rows, width), dtype)) for rows, width, dtype in shapes]
    optimizer = DistributedOptimizer(optim.SGD(tables, 0.1))

    def backward(table, form, seed):
        ids = np.random.default_rng(seed).integers(len(table), size=0 if form == "no rows" else 3)
        if form != "none":
            rows = F.embedding(ids, table if "rows" in form else table * 1)
            (rows * (seed + 1)).sum().backward()
        return table.grad if form == "tensor" else None

    @seeded
    @given(st.tuples(*[st.tuples(*[FORMS] * world_size)] * len(tables)))
    def check(forms):
        optimizer.zero_grad()
        held = [backward(table, own[rank], rank) for table, own in zip(tables, forms, strict=True)]
        optimizer.synchronize()
        for table, own, tensor in zip(tables, forms, held, strict=True):
            twin = nn.Parameter(table.detach().clone())
            for other, form in enumerate(own):
                backward(twin, form, other)
            assert type(table._leaf.grad) is RowGradient or type(twin._leaf.grad) is not RowGradient
            if twin.grad is None:
                assert table.grad is None
            else:
                np.testing.assert_allclose(table.grad, twin.grad / world_size, rtol=1e-6)
            assert tensor is None or tensor is table.grad

    check()


def once_a_step(folder):
    model, table = nn.Linear(3, 1, bias=False), nn.Embedding(1000, 4)
    optimizer = DistributedOptimizer(optim.SGD([model.weight, table.weight], 1))
    mean = (world_size + 1) / 2

    def backward():
        loss = model(fastcls.full((3,), rank + 1.0)).sum() + table([rank, 7]).sum()
        loss.backward()
        return loss

    def assert_step_is(size, *closure):
        before = flat(model)
        result = optimizer.step(*closure)
        np.testing.assert_allclose(before - flat(model), size, rtol=1e-5)
        optimizer.zero_grad()
        return result

    backward()
    optimizer.synchronize()
    optimizer.synchronize()
    assert_step_is(mean)
    assert optimizer.gradient_bytes == 3 * 4 + 2 * (8 + 4 * 4)

    backward()  # a step that is skipped after its gradients were looked at
    optimizer.synchronize()
    model.zero_grad()
    backward()
    assert_step_is(mean)

    backward()  # gradients that accumulate
    optimizer.synchronize()
    backward()
    assert_step_is(2 * mean)

    if rank == 0:
        backward()
    assert_step_is(1 / world_size)
    assert assert_step_is(mean, backward).ndim == 0
    assert optimizer.average(rank + 1) == mean
    assert np.isnan(optimizer.average(np.nan if rank == 1 else 0))


def start_from_rank_0(folder):
    model = network(seed=rank)
    inner = optim.Adam(model.gru.parameters(), lr=0.1 * (rank + 1))
    if rank == 0:
        model(dataset(4)[0]).sum().backward()
        inner.step()
    optimizer = DistributedOptimizer(inner)
    assert_same_on_all_ranks(flat(model.gru))
    assert optimizer.param_groups is inner.param_groups and inner.param_groups[0]["lr"] == 0.1
    assert_same_on_all_ranks(optimizer.state[model.gru.bias_hh_l0]["exp_avg"].numpy())

    strided = nn.Parameter(np.full((2, 3), rank, np.float32).T)
    optimizer.add_param_group({"params": [strided]})
    assert not strided.any()
    norm = nn.BatchNorm1d(2)
    norm(fastcls.randn(4, 2))
    broadcast(norm)
    assert_same_on_all_ranks(flat(norm))

    with pytest.raises(ValueError, match=r"tensor 0 is float32 of shape \(1, 2\) on rank 0"):
        DistributedOptimizer(optim.SGD(nn.Linear(2, 1 + rank).parameters()))
    with pytest.raises(TypeError, match="not one of fastcls"):
        DistributedOptimizer(model)
    with pytest.raises(TypeError, match="comm is a str"):
        DistributedOptimizer(inner, "world")


def own_communicator(folder):
    half = WORLD.Split(rank % 2)
    weight = nn.Parameter([float(rank)])
    optimizer = DistributedOptimizer(optim.SGD([weight], 1), half)
    assert (optimizer.rank, optimizer.world_size) == (half.rank, half.size)
    assert len(shard(list(range(12)), comm=half)) == 12 // half.size
    half.Free()
    for _ in range(1 + rank % 2):
        optimizer.zero_grad()
        (weight * rank).sum().backward()
        optimizer.step()
    mean = np.mean(range(rank % 2, world_size, 2))
    assert weight.item() == rank % 2 - (1 + rank % 2) * mean


def shards(folder):
    @seeded
    @given(st.integers(1, 9), st.integers(0, 50), st.booleans())
    def check(ranks, extra, even):
        rows = np.arange(ranks + extra)
        parts = [rows[rows_of(r, ranks, len(rows), even)] for r in range(ranks)]
        assert set(np.concatenate(parts)) == set(rows)
        assert np.ptp([len(part) for part in parts]) <= (0 if even else 1)
        assert sum(map(len, parts)) - len(rows) < (ranks if even else 1)

    check()
    x = np.arange(7)
    array, tensor, items, subset = shard(x, fastcls.tensor(x), x.tolist(), TensorDataset(x))
    loaded = [row for (batch,) in DataLoader(subset, 2) for row in batch.tolist()]
    assert array.tolist() == tensor.tolist() == items == loaded
    np.save(folder / f"{rank}.npy", x)
    mapped, beside = shard(np.load(folder / f"{rank}.npy", mmap_mode="r"), x)
    assert mapped.filename and mapped.tolist() == beside.tolist()
    assert (mapped * 2).tolist() == (beside * 2).tolist() and mapped[1] == beside[1]
    for index in [(1, ...), (slice(1, None), None), (..., 0)]:
        assert np.array_equal(mapped[index], beside[index])
    for wrong in [(x, x[1:]), (x[:1],), ()]:
        with pytest.raises(ValueError, match="shard: the arguments have"):
            shard(*wrong)
    with pytest.raises(TypeError, match="argument 0 is a tuple"):
        shard((x, x))


def fair_shards(folder):
    for name, y in {"sorted": np.arange(3000) // 1000, "periodic": np.arange(3000) % 3}.items():
        np.save(path := folder / f"{name}{rank}.npy", y)
        for source in (np.load(path, mmap_mode="r"), y, y.tolist()):
            np.testing.assert_allclose(np.bincount(shard(source), minlength=3), 1000 / 3, rtol=0.15)

    y = np.arange(1200) // 600
    x = np.random.default_rng(0).normal(size=(1200, 4)).astype(np.float32) + 2 * y[:, None]
    np.save(path := folder / f"x{rank}.npy", x)
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Linear(8, 2))
    optimizer = DistributedOptimizer(optim.Adam(model.parameters(), 0.02))
    train(model, optimizer, shard(np.load(path, mmap_mode="r"), y), 19, shuffle=True)  # 1 row over
    assert accuracy(model(x).detach(), y) > 0.95


def whole_set_figures(folder):
    random = np.random.default_rng(0)
    x, y = random.normal(size=(90, 4)).astype(np.float32), np.repeat([0, -100, 1], [60, 10, 20])
    own = slice(*[0, 3, 70, 90][rank : rank + 2])  # the ranks differ in rows, batches and classes
    model, weight = nn.Linear(4, 2), fastcls.tensor([1.0, 15.0])
    functions = {
        "accuracy": accuracy,
        "median": lambda output, target: np.median(output.numpy()),
        "sum": nn.CrossEntropyLoss(reduction="sum"),
        "lambda": lambda output, target: F.cross_entropy(output, target, weight),
    }
    loss, optimizer = nn.CrossEntropyLoss(weight), optim.SGD(model.parameters(), 0)
    options = {"loss": loss, "metrics": functions, "validation": (x[own], y[own]), "epochs": 1}
    history = train(model, DistributedOptimizer(optimizer), shard(x, y), **options)
    output = model(x).detach()
    for name, function in {**functions, "loss": loss}.items():
        assert history[f"val_{name}"] == [pytest.approx(float(function(output, y)), rel=1e-5)]
    assert history["loss"] == pytest.approx(history["val_loss"], rel=1e-5)
    assert_same_on_all_ranks([values for name, values in history.items() if name != "seconds"])


class SmallMessages:
    """A communicator that refuses large messages, as MPI 3 does those of over 2 GiB."""

    LIMIT = 512

    def __init__(self, comm):
        self.comm = comm

    def __getattr__(self, name):
        def call(*arguments):
            for value in arguments:
                value = value[0] if isinstance(value, tuple) else value
                size = value.nbytes if hasattr(value, "dtype") else 0
                assert (len(pickle.dumps(value)) if name.islower() else size) <= self.LIMIT, name
            return getattr(self.comm, name)(*arguments)

        return call


def large_messages(folder):
    def run():
        inner = optim.Adam((model := network(seed=rank)).parameters(), 0.01)
        model(dataset(4)[0]).sum().backward()
        inner.step()
        optimizer = DistributedOptimizer(inner)
        train(model, optimizer, shard(*dataset(64)))
        return flat(model), optimizer.gather(np.arange(1000 * rank))

    expected = run()
    group._MAX_MESSAGE_BYTES = SmallMessages.LIMIT
    world = group.Group.of(None)
    world.comm = SmallMessages(world.comm)
    np.testing.assert_equal(run(), expected)


def other_number_of_ranks(folder):
    def run(rows, epochs, comm):
        optimizer = DistributedOptimizer(optim.SGD((model := Network()).parameters(), 0.1), comm)
        data = shard(*dataset(rows), comm=comm)
        return train(model, optimizer, data, epochs=epochs, checkpoint=folder / "run")

    if rank == 0:
        run(61, 1, MPI.COMM_SELF)
    WORLD.Barrier()
    with pytest.raises(ValueError, match="other data: 61 rows of data, not 90"):
        run(90, 2, WORLD)
    assert run(61, 2, WORLD)["step"] == [8, 12]


def stop_together(folder):
    def run(model, data, **options):
        optimizer = DistributedOptimizer(optim.Adam(model.parameters(), 0.05))
        return train(model, optimizer, shard(*data), **options)

    data, model = dataset(60), network(seed=0)
    noise = dataset(20, seed=1 + rank)[0], np.full(20, rank)  # each rank would stop elsewhere
    path, shown = folder / f"rank{rank}.ckpt", []
    options = {"validation": noise, "patience": 2, "checkpoint": path, "progress": shown.append}
    history = run(model, data, epochs=100, **options)
    assert len(history["loss"]) < 100
    assert_same_on_all_ranks((history["val_loss"], flat(model)))
    assert path.exists() == bool(shown) == (rank == 0)
    history = run(model, data, callbacks=[lambda history: rank == 1])
    assert len(history["loss"]) == 1

    run(whole := network(seed=0), data, epochs=4, shuffle=True)
    options = {"shuffle": True, "checkpoint": folder / "shared.ckpt"}
    run(network(seed=0), data, epochs=2, **options)
    run(resumed := network(seed=1), data, epochs=4, **options)
    np.testing.assert_array_equal(flat(resumed), flat(whole))


def threads(folder):
    counts = WORLD.gather(fastcls.get_num_threads())
    if rank == 0:
        print(*counts)


def _fail_in_third_epoch(folder, failure):
    model, calls = network(seed=0), []

    def loss(output, target):
        calls.append(None)
        if rank == 1 and len(calls) == 2 * 3 + 2:
            failure()
        return F.cross_entropy(output, target)

    optimizer = DistributedOptimizer(optim.Adam(model.parameters()))
    data = shard(*dataset(3 * BATCH * world_size))
    train(model, optimizer, data, loss=loss, checkpoint=folder / "run.ckpt")


def exception(folder):
    _fail_in_third_epoch(folder, lambda: int("a broken row"))


def exit_call(folder):
    _fail_in_third_epoch(folder, lambda: sys.exit("out of data"))


def exit_at_start(folder):
    if rank == 1:
        sys.exit("no such file")
    DistributedOptimizer(optim.SGD(Network().parameters()))


def unequal_steps(folder):
    model = Network()
    train(model, DistributedOptimizer(optim.SGD(model.parameters())), dataset(BATCH + rank))


def own_seeds(folder):
    x = np.random.default_rng(0).normal(size=(80, 4)).astype(np.float32)
    data = shard(x, (x[:, 0] > 0).astype(np.int64))

    def run(epochs, checkpoint=None):
        fastcls.manual_seed(rank)
        model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Linear(8, 2))
        optimizer = DistributedOptimizer(optim.SGD(model[3].parameters(), 0.1))  # the head alone
        options = {"shuffle": True, "validation": 0.2, "checkpoint": checkpoint}
        train(model, optimizer, data, epochs=epochs, **options)
        return flat(model)

    assert_same_on_all_ranks(whole := run(4))
    run(2, folder / "run")
    np.testing.assert_array_equal(run(4, folder / "run"), whole)


def checkpoint_on_one_machine(folder):
    model = Network()
    optimizer = DistributedOptimizer(optim.SGD(model.parameters()))
    for epochs in (1, 2):
        train(model, optimizer, dataset(BATCH), epochs=epochs, checkpoint=folder / f"{rank}.ckpt")


if __name__ == "__main__":
    globals()[sys.argv[2]](Path(sys.argv[1]))
