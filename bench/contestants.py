"""The libraries that can be timed, and the environment that each one runs in."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from bench.native import mkl_preload

SUBJECT = "subject"  # the library under test
BASELINE = "baseline"  # stock PyTorch, which every result is checked against

ISA_ENVIRONMENTS: dict[str, dict[str, str]] = {
    "native": {},
    "avx2": {
        "FASTCLS_ISA": "avx2",
        "ATEN_CPU_CAPABILITY": "avx2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
    },
}


@dataclass(frozen=True)
class Contestant:
    title: str
    module: str
    stock: bool = False
    channels_last: bool = False
    compiled: bool = False
    unlocks_mkl: bool = False
    variables: Mapping[str, str | None] = field(default_factory=dict)  # None unsets

    def environment(self, isa: str, threads: int) -> dict[str, str]:
        counts = {f"{pool}_NUM_THREADS": str(threads) for pool in ("OMP", "MKL", "OPENBLAS")}
        merged = {**os.environ, **counts, **ISA_ENVIRONMENTS[isa], **self.variables}
        if self.unlocks_mkl:
            merged["LD_PRELOAD"] = f"{mkl_preload()} {os.environ.get('LD_PRELOAD', '')}".strip()
        return {name: value for name, value in merged.items() if value is not None}


PYTORCH = Contestant("Stock PyTorch", "torch", stock=True)

SUBJECTS = {"fastcls": Contestant("fastcls", "fastcls"), "torch": PYTORCH}

# "PyTorch at its best" is the quickest of stock PyTorch and these peers, as far as they are timed.
TUNED = ("tuned", "channels_last", "huge_pages")
# Whole models are always timed beside these.
MODEL_PEERS = ("tuned", "channels_last")

PEERS = {
    "tuned": Contestant("PyTorch, tuned", "torch", unlocks_mkl=True),
    "channels_last": Contestant(
        "PyTorch, channels last", "torch", channels_last=True, unlocks_mkl=True
    ),
    # PyTorch maps each large buffer afresh, and huge pages make that cheaper.
    "huge_pages": Contestant(
        "PyTorch, huge pages", "torch", unlocks_mkl=True, variables={"THP_MEM_ALLOC_ENABLE": "1"}
    ),
    # A pool of compiler processes would keep running while the worker is paused.
    "compile": Contestant(
        "torch.compile",
        "torch",
        channels_last=True,
        compiled=True,
        unlocks_mkl=True,
        variables={"TORCHINDUCTOR_COMPILE_THREADS": "1"},
    ),
    "jax": Contestant("JAX", "jax", variables={"JAX_PLATFORMS": "cpu"}),
    # These two would hold OpenBLAS to the kernels of an older processor.
    "numpy": Contestant(
        "NumPy", "numpy", variables={"OPENBLAS_CORETYPE": None, "OPENBLAS_L2_SIZE": None}
    ),
}
