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
from bench.machine import processor
from bench.paths import RESULTS


def _sequences() -> Any:
    from bench.estimators import sequences  # the only contest that needs PyTorch

    return sequences.contest()


SETS = {name: load for group in GROUPS.values() for name, load in group.items()}
OTHERS: dict[str, Callable[[], Any]] = {
    "sequences": _sequences,
    "encoder": costs.encoder,
    "loop": costs.loop,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m bench.estimators", description=__doc__)
    known = [*SETS, *OTHERS]
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(known)}")
    parser.add_argument("--alone", action="store_true", help="keep the data sets' stored peers")
    arguments = parser.parse_args()
    names = arguments.names or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"there is no contest named {unknown[0]}")
    warnings.simplefilter("ignore", ConvergenceWarning)  # the peers keep their defaults

    versions = ", ".join(f"{name} {version(name)}" for name in ("scikit-learn", "pandas", "torch"))
    machine = f"{processor()} ({fastcls.config()['isa']}), {fastcls.get_num_threads()} threads"
    stored: dict[str, Any] = {"machine": f"{machine}, with {versions}", "results": {}}
    path = RESULTS / "estimators" / "results.json"
    if path.exists() and (earlier := json.loads(path.read_text()))["machine"] == stored["machine"]:
        stored = earlier
    elif arguments.alone:
        parser.error(f"--alone needs stored results from {stored['machine']}")
    path.parent.mkdir(parents=True, exist_ok=True)
    for name in names:
        print(name, flush=True)
        figures = contest(SETS[name](), arguments.alone) if name in SETS else OTHERS[name]()
        stored["results"][name] = stored["results"].get(name, {}) | figures
        path.write_text(json.dumps(stored, indent=1) + "\n")
    print(report.write(stored))


if __name__ == "__main__":
    main()
