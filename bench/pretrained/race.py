"""Steps of fine-tuning on sst2, in fastcls and in transformers, timed in alternating rounds.

Each library has a process of its own, which runs this module. In a round, all train on the same
texts, so the same recipe must give the same loss at each step. Tokenizing is not timed.
"""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from operator import sub
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

from bench.native import mkl_preload
from bench.pretrained.contestants import DATA_SETS, ENGLISH

OURS = "fastcls"
SAME = "transformers, the same recipe"
BEST = "transformers, the same recipe, with PyTorch at its best"
USUAL = "transformers, its usual recipe"
_BATCH, _RATE = 32, 1e-4
_LOSS_TOLERANCE = 0.05  # wide enough for products in bfloat16


def _fastcls() -> tuple[Any, list[Any], Callable[[list[str]], Any], Callable[[Any], Any]]:
    """Return the library, the weights to train, and the functions that tokenize and that embed."""
    import fastcls
    from fastcls.pretrained import TextEncoder

    encoder = TextEncoder(ENGLISH, dropout=0).train()
    encoder.embeddings.requires_grad_(False)
    return fastcls, list(encoder.parameters()), encoder.tokenizer, encoder


def _transformers(
    is_usual: bool,
) -> tuple[Any, list[Any], Callable[[list[str]], Any], Callable[[Any], Any]]:
    import torch
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(ENGLISH)
    network = AutoModel.from_pretrained(ENGLISH, add_pooling_layer=False).train(is_usual)
    network.embeddings.requires_grad_(is_usual)

    def embed(batch: Any) -> Any:
        states = network(**batch).last_hidden_state
        return torch.nn.functional.normalize((states * batch["attention_mask"][..., None]).sum(1))

    def tokenize(texts: list[str]) -> Any:
        return tokenizer(texts, padding=True, return_tensors="pt")

    return torch, list(network.parameters()), tokenize, embed


def _work(name: str, steps: int) -> None:
    """For each line of standard input, train a round and print its seconds and its losses."""
    library, weights, tokenize, embed = _fastcls() if name == OURS else _transformers(name == USUAL)
    split, rng = DATA_SETS["sst2"].split(0), np.random.default_rng(0)
    texts, labels = split.x_train, np.unique(split.y_train, return_inverse=True)[1]
    head = library.nn.Parameter(library.tensor(rng.standard_normal((2, 384), np.float32)))
    weights = [head, *(own for own in weights if own.requires_grad)]
    optimizer = library.optim.AdamW(weights, _RATE, fused=True)
    # Texts of similar length go together, which spares transformers nearly all padding.
    order = np.argsort([len(own) for own in _token_lists(texts)], kind="stable")
    batches = order[len(order) % _BATCH :].reshape(-1, _BATCH)
    is_mixed = name == OURS or (name == BEST and library.cpu._is_avx512_bf16_supported())
    for _ in sys.stdin:
        # One batch from each range of lengths, so that a round is like an epoch in small.
        rows = np.array([rng.choice(part) for part in np.array_split(batches, steps)])
        if name == USUAL:
            rows = np.random.default_rng(0).permutation(rows.ravel()).reshape(rows.shape)
        data = [(tokenize([texts[i] for i in own]), library.tensor(labels[own])) for own in rows]
        start, losses = perf_counter(), []
        for inputs, target in data:
            optimizer.zero_grad()
            with library.autocast("cpu", enabled=is_mixed):
                logits = library.nn.functional.linear(embed(inputs), head)
                loss = library.nn.functional.cross_entropy(logits, target)
            loss.backward()
            library.nn.utils.clip_grad_norm_(weights, 1.0)
            optimizer.step()
            losses.append(loss.item())
        print(json.dumps([(perf_counter() - start) / steps, losses]), flush=True)


def _token_lists(texts: list[str]) -> list[list[int]]:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained(ENGLISH)
    tokenizer.no_padding()
    return [tokenizer.encode(text).ids for text in texts]


def race(rounds: int, steps: int, threads: int) -> dict[str, dict[str, float]]:
    """Return each contestant's seconds for a step, and the ratio to ours with its range.

    Its "loss_gap" is the most by which a step's loss differs from that of `SAME`, in float32.
    """
    times: dict[str, list[float]] = {name: [] for name in (OURS, SAME, BEST, USUAL)}
    losses: dict[str, list[float]] = {name: [] for name in times}
    with ExitStack() as stack:
        workers: dict[str, Any] = {}
        for name in times:
            environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
            if name == BEST:
                environment["LD_PRELOAD"] = str(mkl_preload())
            command = [sys.executable, "-m", __name__, name, str(steps)]
            pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            workers[name] = stack.enter_context(subprocess.Popen(command, env=environment, **pipes))
        for turn in range(1 + rounds):
            for name, worker in workers.items():
                print(file=worker.stdin, flush=True)
                seconds, curve = json.loads(worker.stdout.readline())
                losses[name] += curve
                times[name] += [seconds] if turn else []  # The first round warms up.
    gaps = {name: max(map(abs, map(sub, own, losses[SAME]))) for name, own in losses.items()}
    if not gaps[OURS] <= _LOSS_TOLERANCE:
        raise SystemExit(f"the losses differ by up to {gaps[OURS]:.3f}")
    ratios = {name: np.divide(own, times[OURS]).tolist() for name, own in times.items()}
    return {
        name: {
            "seconds": median(times[name]),
            "ratio": median(own),
            "least": min(own),
            "most": max(own),
            "loss_gap": gaps[name],
        }
        for name, own in ratios.items()
    }


if __name__ == "__main__":
    _work(sys.argv[1], int(sys.argv[2]))
