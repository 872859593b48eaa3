"""Where the benchmark reads and writes."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
CHECKOUT = PACKAGE.parent
BUILD = CHECKOUT / "build" / "bench"
RESULTS = PACKAGE / "results"
DOCS = CHECKOUT / "docs"
