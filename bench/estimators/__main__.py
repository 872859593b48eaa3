"""Runs the named contests, or all, and merges them into the results and docs/accuracy.md."""

import argparse
import json
import warnings
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from sklearn.exceptions import ConvergenceWarning

import fastcls
from bench.estimators import costs, report
from bench.estimators.contest import contest
from bench.estimators.datasets import GROUPS
from bench.machine import _processor
from bench.paths import RESULTS


def _sequences() -> Any:
    from bench.estimators import sequences  # the only contest that needs PyTorch

    return sequences.contest()


def _on(load: Callable[[], Any]) -> Callable[[], Any]:
    return lambda: contest(load())


CONTESTS: dict[str, Callable[[], Any]] = {
    **{name: _on(load) for group in GROUPS.values() for name, load in group.items()},
    "sequences": _sequences,
    "encoder": costs.encoder,
    "growth": costs.growth,
    "loop": costs.loop,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.estimators", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(CONTESTS)}")
    names = parser.parse_args().names or list(CONTESTS)
    if unknown := [name for name in names if name not in CONTESTS]:
        parser.error(f"there is no contest named {unknown[0]}")
    warnings.simplefilter("ignore", ConvergenceWarning)  # the peers keep their defaults

    versions = ", ".join(f"{name} {version(name)}" for name in ("scikit-learn", "pandas", "torch"))
    machine = f"{_processor()} ({fastcls.config()['isa']}), {fastcls.get_num_threads()} threads"
    stored: dict[str, Any] = {"machine": f"{machine}, with {versions}", "results": {}}
    path = RESULTS / "estimators" / "results.json"
    if path.exists() and (earlier := json.loads(path.read_text()))["machine"] == stored["machine"]:
        stored = earlier
    path.parent.mkdir(parents=True, exist_ok=True)
    for name in names:
        print(name, flush=True)
        stored["results"][name] = CONTESTS[name]()
        path.write_text(json.dumps(stored, indent=1) + "\n")
    print(report.write(stored))


if __name__ == "__main__":
    main()
