import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of full data sets; tests that ask for it are skipped without one."""
    if not os.environ.get("JSOFTMAX_DATA"):
        pytest.skip("JSOFTMAX_DATA is not set")
    return Path(os.environ["JSOFTMAX_DATA"])
