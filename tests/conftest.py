import os
from pathlib import Path

import pytest
from harness import ISAS, instruction_set
from hypothesis import HealthCheck, settings

import fastcls

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets that FASTCLS_DATA names."""
    folder = os.environ.get("FASTCLS_DATA")
    if not folder:
        pytest.skip("FASTCLS_DATA does not name the folder of data sets")
    return Path(folder)


@pytest.fixture(autouse=True)
def seeded():
    fastcls.manual_seed(0)


@pytest.fixture(params=ISAS)
def isa(request):
    with instruction_set(request.param):
        yield request.param
