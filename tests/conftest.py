import os

import pytest
from hypothesis import settings

# Tests run side by side on small tables, where threads only get in each other's way.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

settings.register_profile("fsopt", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("fsopt")


@pytest.fixture(autouse=True, scope="session")
def forked_workers():
    """Some tests import polars. Workers are forked all the same, which is quick and keeps patches."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fsopt.experiment.workers._FORK_UNSAFE", frozenset())
        yield
