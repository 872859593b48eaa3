"""What the package declares: the notices of the code in its wheels, and its oldest dependencies."""

import re
import runpy
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from packaging.requirements import Requirement
from sklearn.calibration import CalibratedClassifierCV

import fastcls
from fastcls.estimators import TabularClassifier

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


@pytest.mark.parametrize(
    ("library", "phrases"),
    [
        ("xsimd", ["Copyright (c) 2016, QuantStack", "Redistributions in binary form"]),
        ("pybind11", ["Copyright (c) 2016 Wenzel Jakob", "Redistributions in binary form"]),
        ("libgomp", ["GCC RUNTIME LIBRARY EXCEPTION", "GNU GENERAL PUBLIC LICENSE"]),
        ("libomp", ["LLVM Exceptions to the Apache 2.0", "END OF TERMS AND CONDITIONS"]),
    ],
)
def test_wheels_carry_the_licence_of_each_library_in_them(library, phrases):
    files = [file for pattern in PROJECT["license-files"] for file in ROOT.glob(pattern)]
    texts = [file.read_text(encoding="utf-8") for file in files]
    assert any(all(phrase in text for phrase in [library, *phrases]) for text in texts)


@pytest.mark.parametrize(
    ("package", "last_faulty", "first_right"),
    [("numpy", "2.2.4", "2.2.5"), ("pandas", "2.3.3", "3.0.0"), ("scikit-learn", "1.6.1", "1.7.0")],
)
def test_versions_that_fail_the_tests_below_are_ruled_out(package, last_faulty, first_right):
    lines = PROJECT["dependencies"] + PROJECT["optional-dependencies"]["estimators"]
    (allowed,) = [each.specifier for each in map(Requirement, lines) if each.name == package]
    assert last_faulty not in allowed
    assert first_right in allowed


def test_the_checks_of_installs_cover_every_extra():
    [listed] = re.findall(r"^EXTRAS \?= (.*)", (ROOT / "tools/Makefile").read_text("utf-8"), re.M)
    assert set(listed.split()) == set(PROJECT["optional-dependencies"])
    assert set(runpy.run_path(ROOT / "tools/smoke.py")["JOBS"]) == {"base", *listed.split()}


def test_the_changelog_starts_with_this_version():
    headings = re.findall(r"^## ([\d.]+)$", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.M)
    assert headings[0] == PROJECT["version"]


def test_numpy_imports_writable_memory_through_dlpack():
    array = np.zeros(3, np.float32)
    fastcls.from_dlpack(array).add_(1)
    assert array.tolist() == [1, 1, 1]


def test_pandas_reads_each_time_by_itself_in_any_year():
    times = ["2024-01-01T10:00:00+09:00", "2024-01-01T10:00:00", "9999-12-31"]
    parsed = pd.to_datetime(times, format="ISO8601", utc=True)
    assert [(time.year, time.hour) for time in parsed] == [(2024, 1), (2024, 10), (9999, 0)]


def test_scikit_learn_calibrates_float32_probabilities_with_float64_weights():
    X = np.random.default_rng(0).standard_normal((200, 2), np.float32)
    y = X[:, 0] > 0
    model = CalibratedClassifierCV(TabularClassifier(random_state=0), cv=2)
    assert model.fit(X, y, sample_weight=np.ones(200)).score(X, y) > 0.9
