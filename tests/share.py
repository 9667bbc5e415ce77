"""A pytest plugin that runs the same part of the tests each time: -p tests.share --one-in N"""

import zlib


def pytest_addoption(parser):
    parser.addoption("--one-in", type=int, default=1, help="of each test's cases, after its first")


def pytest_collection_modifyitems(config, items):
    firsts = {item.nodeid.partition("[")[0]: item for item in reversed(items)}.values()
    kept, step = set(firsts), config.getoption("one_in")
    items[:] = [i for i in items if i in kept or zlib.crc32(i.nodeid.encode()) % step == 0]
