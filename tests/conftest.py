import gc
import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.checkpoints import go_offline_if_cached

os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
os.environ.setdefault("HF_DATASETS_DISABLE_PROGRESS_BARS", "1")
go_offline_if_cached()

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("COLLATORS_TEST_EXAMPLES", "60")),
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def _spare_the_garbage_collector():
    """Trainer and Hypothesis collect often, and would walk all that is imported each time."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def real_data():
    """A folder of real speech and text, which is not part of the repository."""
    if "COLLATORS_TEST_DATA" not in os.environ:
        pytest.skip("COLLATORS_TEST_DATA is not set")
    return Path(os.environ["COLLATORS_TEST_DATA"])
