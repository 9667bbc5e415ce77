import pytest

from tests.npu.support import Driver


@pytest.fixture(autouse=True)
def driver(monkeypatch, tmp_path):
    made = Driver(monkeypatch, tmp_path)
    yield made
    made.events()
