"""Linnet has each public name of ONNX Runtime's package, and takes each call that it takes.

surface_differences.txt lists the rest with reasons. Linnet's own additions are no difference.
"""

import json
import re
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

import linnet
from linnet import errors
from tests.package.support import python

HERE = Path(__file__).parent


def call_fault(theirs, ours):
    """Why a call that fits their parameters might not fit ours. See surface.py for the form."""
    catch_alls = {name for name, *_ in ours} & {"*", "**"}
    ours = [row for row in ours if row[0] not in catch_alls]
    positional, unmatched = [row for row in ours if row[1]], list(ours)
    for index, (name, is_positional, default) in enumerate(theirs):
        if name in ("*", "**"):
            if name not in catch_alls:
                return f"takes no {name}"
            continue
        by_place = positional[index] if index < len(positional) else None
        match = by_place if is_positional else next((r for r in ours if r[0] == name), None)
        if not match and not (name is None and "*" in catch_alls):
            return f"lacks {name or f'argument {index}'}"
        if match and name not in (None, match[0]):
            return f"calls {name} {match[0]}"
        if match and default not in (None, match[2]):
            return f"has the default {match[2]} for {name}, and not {default}"
        if match:
            unmatched.remove(match)
    needed = [name for name, _, default in unmatched if default is None]
    return f"also needs {needed}" if needed else None


def fault(theirs, ours):
    if ours is None:
        return "is missing"
    if (ours["kind"], ours.get("value")) != (theirs["kind"], theirs.get("value")):
        return f"is {ours}, and not {theirs}"
    if theirs.get("writable") and not ours["writable"]:
        return "cannot be assigned"
    for call in theirs.get("calls", ()):
        faults = [call_fault(call, own) for own in ours["calls"]]
        if all(faults):
            return faults[0] if faults else "has no signature"
    return None


@pytest.fixture(scope="module")
def differences():
    both = []
    for launcher in ([], ["-m", "linnet.compat"]):
        done = python(*launcher, HERE / "surface.py")
        assert done.returncode == 0, done.stderr
        both.append(json.loads(done.stdout))
    assert ["Linnet" in each["build"] for each in both] == [False, True]
    theirs, ours = (each["names"] for each in both)
    assert theirs["onnxruntime:set_default_logger_callback"]["calls"][0][1] == [
        "severity",
        True,
        "2",
    ]
    faults = {name: fault(about, ours.get(name)) for name, about in theirs.items()}
    # The members of what is missing need no mention.
    owners = {name: re.sub(r"(:\w+)\..*", r"\1", name) for name in faults}
    return {n: f for n, f in faults.items() if f and (owners[n] == n or owners[n] in ours)}


def listed():
    """Each pattern has the reason that stands above it."""
    text = (HERE / "surface_differences.txt").read_text()
    for paragraph in text.split("\n\n")[1:]:
        assert paragraph.startswith("# "), f"no reason is given for {paragraph}"
        yield from (line for line in paragraph.splitlines() if not line.startswith("#"))


def test_every_difference_is_listed(differences):
    patterns = list(listed())
    unlisted = [
        f"{name} {words}"
        for name, words in differences.items()
        if not any(fnmatchcase(name, pattern) for pattern in patterns)
    ]
    assert not unlisted, "\n".join(unlisted)


def test_every_listed_difference_exists(differences):
    assert [p for p in listed() if not any(fnmatchcase(name, p) for name in differences)] == []


@pytest.mark.parametrize(
    ("theirs", "ours", "words"),
    [
        ([["a", True, None]], [["b", True, None]], "calls a b"),
        ([["a", True, None]], [["a", False, None]], "lacks a"),
        ([["a", True, "1"]], [["a", True, "2"]], "default 2"),
        ([["a", True, "1"]], [["a", True, None]], "default None"),
        ([[None, True, None]], [], "lacks argument 0"),
        ([], [["a", False, None]], "also needs"),
        ([["**", True, None]], [], "takes no **"),
    ],
)
def test_the_comparison_finds_a_changed_parameter(theirs, ours, words):
    assert words in call_fault(theirs, ours)


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda: linnet.SparseTensor.sparse_csr_from_numpy([2, 2]), "no sparse tensors"),
        (lambda: linnet.OrtValue.ort_value_from_sparse_tensor(None), "no sparse tensors"),
        (lambda: linnet.ModelPackageContext("folder"), "model packages"),
    ],
)
def test_what_stays_out_says_so(use, words):
    with pytest.raises(errors.Unsupported, match=words):
        use()


def test_training_says_that_it_stays_out():
    done = python("-m", "linnet.compat", "-c", "import onnxruntime.training.api")
    assert "ModuleNotFoundError" in done.stderr and "does not train" in done.stderr
