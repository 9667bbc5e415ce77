"""The cross builds, with their tests."""

import functools

from tools import platforms
from tools.platforms import PLATFORMS


@functools.cache
def built(name):
    platforms.build(PLATFORMS[name], PLATFORMS[name].folder, LINNET_TESTS="ON")
    return PLATFORMS[name].folder
