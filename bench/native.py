"""The benchmark's own C++ files, compiled on first use."""

import hashlib
import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from bench.paths import BUILD, PACKAGE


def compiled(name: str, options: Sequence[str], processor: str = "") -> Path:
    """The compiler's output for a source file. Give `processor` if the options depend on it."""
    source = PACKAGE / name
    command = [*shlex.split(os.environ.get("CXX", "c++")), "-std=c++20", "-O2", *options]
    key = hashlib.sha256(f"{command}{processor}{source.read_text()}".encode()).hexdigest()
    output = BUILD / f"{source.stem}-{key[:12]}"
    if not output.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        subprocess.run([*command, source, "-o", output], check=True)
    return output


def mkl_preload() -> Path:
    """A library for LD_PRELOAD that lets MKL use its fastest kernels on AMD processors."""
    return compiled("unlock_mkl.cpp", ["-shared", "-fPIC"])
