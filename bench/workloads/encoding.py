"""From texts to their embeddings with all-MiniLM-L6-v2, tokenizing included."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from bench.workloads.base import Cost, Library, Trial, Workload
from bench.workloads.data import Array

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_LENGTH = 256
_WIDTH, _INNER, _BLOCKS = 384, 1536, 6
_PEER_BATCH = 32


def make_tokenizer() -> Any:
    tokenizer = Tokenizer.from_pretrained(MODEL)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


@dataclass(frozen=True)
class Encoding(Workload):
    """Embeds `texts`, all in one call or else `singly`. Its dtype may be "int8".

    With `bfloat16`, PyTorch gets weights of that type, which spares it the casts of autocast.
    """

    texts: tuple[str, ...]
    singly: bool = False

    def build(self, lib: Library) -> Trial:
        if lib.name == "fastcls":
            encoder = lib.submodule("pretrained").load_encoder(MODEL)
            embed = (encoder.quantized() if self.dtype == "int8" else encoder).embed
            return self.trial(lib.torch.autocast("cpu")(embed) if self.bfloat16 else embed)
        from transformers import AutoModel

        torch = lib.torch
        model = AutoModel.from_pretrained(MODEL, dtype=torch.bfloat16 if self.bfloat16 else None)

        def states(ids: Array, mask: Array) -> Array:
            with torch.inference_mode():
                return model(torch.from_numpy(ids), torch.from_numpy(mask))[0].float().numpy()

        return self.padded_trial(states)

    def trial(self, embed: Callable[[Sequence[str]], Array]) -> Trial:
        batches = [[text] for text in self.texts] if self.singly else [list(self.texts)]

        def step() -> list[Array]:
            return [embed(batch) for batch in batches]

        return Trial(step, lambda: [np.concatenate(step())], repeats=len(batches))

    def padded_trial(self, states: Callable[[Array, Array], Array]) -> Trial:
        """For a peer that gives each token's state. It gets batches sorted by their tokens."""
        tokenizer = make_tokenizer()

        def embed(texts: Sequence[str]) -> Array:
            tokens = [each.ids for each in tokenizer.encode_batch_fast(texts)]
            lengths = np.array([len(each) for each in tokens])
            order, sums = lengths.argsort(), np.empty((len(texts), _WIDTH), np.float32)
            for start in range(0, len(order), _PEER_BATCH):
                rows = order[start : start + _PEER_BATCH]
                real = np.arange(lengths[rows[-1]]) < lengths[rows, None]
                ids = np.zeros(real.shape, np.int64)
                ids[real] = [token for row in rows for token in tokens[row]]
                sums[rows] = states(ids, real.astype(np.int64)).sum(1, where=real[..., None])
            return sums / np.linalg.norm(sums, axis=1, keepdims=True)

        return self.trial(embed)

    def lengths(self) -> Array:
        return np.array([len(each) for each in make_tokenizer().encode_batch(list(self.texts))])

    def cost(self) -> Cost:
        lengths, calls = self.lengths(), len(self.texts) if self.singly else 1
        weights = _BLOCKS * (4 * _WIDTH + 2 * _INNER) * _WIDTH
        flops = 2 * weights * lengths.sum() + 4 * _BLOCKS * _WIDTH * (lengths**2).sum()
        return Cost(weights, len(self.texts) * _WIDTH // calls, int(flops) // calls)
