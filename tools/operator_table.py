"""Rewrites the table in docs/operators.md from the library's own. Run `make test` first."""

from __future__ import annotations

import subprocess
from collections import defaultdict
from pathlib import Path

from tools import native

PAGE = native.ROOT / "docs/operators.md"
START = "<!-- Written by `python -m tools.operator_table`, from here to the end. -->\n"
# Larger groups come first.
GROUPS = {
    "floats": "float16 bfloat16 float32 float64",
    "integers": "int8 int16 int32 int64 uint8 uint16 uint32 uint64",
    "8-bit floats": "float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz",
    "packed": "int2 uint2 int4 uint4 float4e2m1 float6e2m3 float6e3m2",
}
EVERY_TYPE = {*" ".join(GROUPS.values()).split(), "float8e8m0", "bool", "string"}
# Rows of this domain are what fusions make.
INNER_DOMAIN = "linnet"


def describe(types: set[str]) -> str:
    if types == EVERY_TYPE:
        return "all"
    words = []
    for name, members in GROUPS.items():
        if types >= set(members.split()):
            words.append(name)
            types = types - set(members.split())
    return ", ".join(words + sorted(types)) or "as specified"


def table(build: Path) -> str:
    listing = subprocess.check_output([build / "tests/unit/list_operators"], text=True)
    domains: dict[str, dict[str, dict[int, set[str]]]] = defaultdict(lambda: defaultdict(dict))
    for domain, name, since, *types in (line.split("\t") for line in listing.splitlines()):
        domains[domain][name][int(since)] = set(types)
    domains.pop(INNER_DOMAIN, None)
    lines = []
    for domain, operators in sorted(domains.items()):
        lines += ["", f"## {domain or 'ai.onnx'}: {len(operators)}", ""]
        lines += ["| Operator | Opsets that start a meaning | Main types |", "| --- | --- | --- |"]
        for name, versions in sorted(operators.items()):
            opsets = ", ".join(map(str, sorted(versions)))
            lines.append(f"| {name} | {opsets} | {describe(versions[max(versions)])} |")
    return "\n".join(lines) + "\n"


def page(build: Path = native.BUILD) -> str:
    return PAGE.read_text().partition(START)[0] + START + table(build)


if __name__ == "__main__":
    PAGE.write_text(page())
