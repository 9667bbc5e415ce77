"""The package under test is the one in build/python, which `make test` builds."""

import pytest

import linnet
from tests.package.support import EXAMPLE_PROVIDER


@pytest.fixture
def env(tmp_path):
    """An environment with the example provider, which poses as an NPU with memory of its own."""
    made = linnet.Environment(cache_folder=tmp_path / "cache")
    made.register_provider(EXAMPLE_PROVIDER)
    return made


@pytest.fixture
def example():
    """The example provider in the default environment."""
    linnet.register_execution_provider_library("example", EXAMPLE_PROVIDER)
    yield
    linnet.unregister_execution_provider_library("example")
