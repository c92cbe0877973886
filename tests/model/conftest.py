from tests.support.llama import llama_server  # noqa: F401
