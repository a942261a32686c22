import os

import pytest


@pytest.fixture(scope="session", autouse=True)
def private_code_cache(tmp_path_factory):
    """Tests, and the processes they start, leave the user's own cache of compiled code alone."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "GLASSGRAD_CACHE_DIR", str(tmp_path_factory.mktemp("code")))
        yield
