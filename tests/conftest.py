import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

import diffclear  # noqa: F401  Before JAX starts, so that its flag takes effect.

os.environ["DIFFCLEAR_CACHE"] = "0"
jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def quick_compilation(request):
    """These folders spend their time compiling, and hardly any running."""
    quick = request.path.parent.name in ("dynamics", "joints", "laws", "mechanism")
    jax.config.update("jax_disable_most_optimizations", quick)


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("DIFFCLEAR_REFERENCE_DATA")
    if not folder:
        pytest.skip("needs recordings that cannot be shipped: set DIFFCLEAR_REFERENCE_DATA")
    return Path(folder)
