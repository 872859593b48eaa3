"""The libraries that can be timed, and the environment that each one runs in."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

SUBJECT = "subject"  # the library under test
BASELINE = "baseline"  # eager PyTorch, which every ratio and every error is against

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
    compiled: bool = False
    variables: Mapping[str, str | None] = field(default_factory=dict)  # None unsets

    def environment(self, isa: str, threads: int) -> dict[str, str]:
        counts = {f"{pool}_NUM_THREADS": str(threads) for pool in ("OMP", "MKL", "OPENBLAS")}
        merged = {**os.environ, **counts, **ISA_ENVIRONMENTS[isa], **self.variables}
        return {name: value for name, value in merged.items() if value is not None}


PYTORCH = Contestant("PyTorch", "torch")

SUBJECTS = {"fastcls": Contestant("fastcls", "fastcls"), "torch": PYTORCH}

PEERS = {
    "tuned": Contestant("PyTorch, huge pages", "torch", variables={"THP_MEM_ALLOC_ENABLE": "1"}),
    # A pool of compiler processes would keep running while the worker is paused.
    "compile": Contestant(
        "torch.compile", "torch", compiled=True, variables={"TORCHINDUCTOR_COMPILE_THREADS": "1"}
    ),
    "jax": Contestant("JAX", "jax", variables={"JAX_PLATFORMS": "cpu"}),
    # These two would hold OpenBLAS to the kernels of an older processor.
    "numpy": Contestant(
        "NumPy", "numpy", variables={"OPENBLAS_CORETYPE": None, "OPENBLAS_L2_SIZE": None}
    ),
}
