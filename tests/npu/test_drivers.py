"""Drivers of each age and kind, the idle option, and the reasons for having no NPU."""

import json
import os

import numpy as np
import pytest

import linnet
from tests.npu import support
from tests.npu.support import DIGITS, assert_agrees, assert_whole, load
from tests.support import Graph, command

pytestmark = support.standin_only
NO_IDLING = {"npu.idle_optimizations": False}


def digits(**options):
    ours = load(DIGITS, fixed_dims={"batch": 1}, **options)
    assert_whole(ours)
    assert_agrees(ours, DIGITS, support.images())
    return ours


def metadata():
    (npu,) = (d for d in linnet.Environment().devices() if d.provider == "npu")
    assert (npu.name, npu.kind, npu.vendor, npu.model) == ("npu:0", "npu", "Intel", "Test NPU")
    return npu.metadata


def test_idling_is_on_by_default(driver):
    digits()
    assert driver.events("idle") == ["idle on"]
    assert metadata()["idle_optimizations"] == "available"


def test_idling_is_off_while_any_session_asks_for_that(driver):
    content = digits()
    driver.events()
    first = digits(device_options=NO_IDLING)
    assert driver.events("idle") == ["idle off"]
    second = digits(device_options=NO_IDLING)
    del first
    assert driver.events("idle") == []
    del second
    assert driver.events("idle") == ["idle on"]
    del content


def test_the_command_turns_idling_off(driver):
    words = "--dim", "batch=1", "--device", "npu", "--option", "npu.idle_optimizations=0"
    assert command("run", DIGITS, "--random-inputs", *words).returncode == 0
    assert driver.events("idle")[-1] == "idle off"


@pytest.mark.parametrize("options", [{}, NO_IDLING])
def test_idling_is_skipped_without_the_extension(driver, options):
    driver.set(context_extension=0)
    digits(device_options=options).trim()
    assert driver.counts("idle on", "idle off", "release memory", "execute") == (0, 0, 0, 1)
    assert metadata()["idle_optimizations"] == "absent"


def test_runs_reuse_their_list_and_buffers_until_a_trim(driver):
    ours, names = digits(), ("allocate", "record", "execute", "free", "release memory")
    assert driver.counts(*names) == (2, 1, 1, 0, 0)
    assert_agrees(ours, DIGITS, support.images())
    assert driver.counts(*names) == (0, 0, 1, 0, 0)
    ours.trim()
    assert driver.counts(*names) == (0, 0, 0, 2, 1)
    assert_agrees(ours, DIGITS, support.images())
    assert driver.counts(*names) == (2, 1, 1, 0, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"npu.turbo": 1}, "no option npu.turbo"), ({"npu.cache": "no"}, "0 or 1, and not 'no'")],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(linnet.errors.InvalidArgument, match=message):
        digits(devices="npu", device_options=options)


@pytest.mark.parametrize("broker", [0, 1])
@pytest.mark.parametrize(("offered", "agreed"), [(8, "1.8"), (11, "1.11"), (19, "1.14")])
def test_each_graph_extension_works(driver, tmp_path, offered, agreed, broker):
    """A broker refuses a version over 1.14, and each table ends at a page that cannot be read."""
    driver.set(graph=offered, broker=broker)
    assert metadata()["graph_extension"] == agreed
    for _ in range(2):
        digits(cache=tmp_path)
    *counts, brokered = driver.counts("compile", "import", "execute", "brokered")
    assert counts == [1, 1, 2] and bool(brokered) == bool(broker)


@pytest.mark.parametrize(
    ("setting", "event"),
    [("initialize_in_list", "record initialization"), ("query_fails", "query")],
)
def test_a_driver_with_other_ways_works(driver, setting, event):
    driver.set(**{setting: 1})
    digits()
    assert driver.counts(event) == (1,)


def test_integers_that_the_device_holds_in_32_bits(driver):
    driver.set(narrow=1)
    g = Graph()
    support.check(g, g.Neg(g.given(np.array([3, -(2**30), 0]))))


def test_the_loader_is_started_in_the_way_that_it_has(driver):
    assert command("devices").returncode == 0
    if "LINNET_NPU_LOADER" in os.environ:
        assert driver.events("init drivers")


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"TEST_NPU": "graph=7"}, "too old: it has graph extension 1.7, and 1.8 is needed"),
        ({"TEST_NPU": "no_compiler=1"}, "has no compiler"),
        ({"TEST_NPU": "compiler_major=5 compiler=8"}, "it is 5.8, and 5.9 is needed"),
        ({"TEST_NPU": "forbidden=1"}, "no permission"),
        ({"TEST_NPU": "absent=1"}, "found no NPU driver"),
        ({"TEST_NPU": "foreign=1"}, "found no NPU driver"),
        ({"LINNET_NPU_LOADER": "/absent/libze_loader.so.1"}, "loader, which comes with Intel's"),
        ({"LINNET_NPU_LOADER": "libm.so.6"}, "loader is too old: it lacks zeInit"),
    ],
)
def test_what_is_missing_is_a_reason_and_not_an_error(settings, reason):
    listed = command("devices", "--json", env=settings)
    absent = {each["provider"]: each["reason"] for each in json.loads(listed.stdout)["absent"]}
    assert listed.returncode == 0 and reason in absent["npu"]
    ran = command("run", DIGITS, "--random-inputs", "--policy", "prefer-npu", env=settings)
    assert ran.returncode == 0 and reason in ran.stderr
