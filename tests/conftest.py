import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.support.llama import llama_server  # noqa: F401
from tests.support.places import VOCABULARY

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")

os.environ["TIKTOKEN_CACHE_DIR"] = str(VOCABULARY)
os.environ["SIDECAR_OFFLINE"] = "1"
# A shell starts a background job with these ignored, and the commands that we interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
for name in {"SIGQUIT", "SIGHUP"} & set(dir(signal)):
    signal.signal(getattr(signal, name), signal.SIG_DFL)


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Every test has its own SIDECAR_HOME."""
    path = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("SIDECAR_HOME", str(path))
    return path


@pytest.fixture
def anyio_backend():
    return "asyncio"
