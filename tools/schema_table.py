"""Writes providers/plugin/schemas.def from the operators' schemas: python -m tools.schema_table"""

import textwrap
from collections.abc import Iterator
from itertools import groupby

from onnx import AttributeProto, defs
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from tools import native

TABLE = native.ROOT / "providers/plugin/schemas.def"
HEAD = """/* Written by tools/schema_table.py. Each row is an operator of ONNX, the opsets
 * in which it changed, and its attributes in those. A default follows its name, after '=' and a
 * letter for its type. The names of com.microsoft's operators start with a dot. */
"""


def describe(name: str, default: AttributeProto) -> str:
    texts: dict[int, str] = {
        AttributeProto.INT: f"=i{default.i}",
        AttributeProto.FLOAT: f"=f{default.f:.9g}",
        AttributeProto.STRING: f"=s{default.s.decode()}",
    }
    text = texts.get(default.type, "")
    return name + ("" if " " in text else text)


def attributes(defaults: dict[str, AttributeProto]) -> str:
    return " ".join(describe(name, defaults[name]) for name in sorted(defaults))


def schemas() -> Iterator[tuple[str, int, str]]:
    for s in defs.get_all_schemas_with_history():
        if not s.domain:
            defaults = {name: a.default_value for name, a in s.attributes.items()}
            yield s.name, s.since_version, attributes(defaults)
    for s in get_all_operator_schema():
        defaults = {k: AttributeProto.FromString(a._default_value) for k, a in s.attributes.items()}
        if s.domain == "com.microsoft" and "=" in attributes(defaults):
            yield f".{s.name}", s.since_version, attributes(defaults)


def table() -> str:
    lines = []
    for (name, text), run in groupby(sorted(schemas()), lambda s: (s[0], s[2])):
        opsets = ", ".join(str(since) for _, since, _ in run)
        pieces = textwrap.wrap(text, 94, drop_whitespace=False, break_on_hyphens=False) or [""]
        row = f'{{"{name}", {{{opsets}}},'
        gap = " " if len(row) + len(text) < 95 else "\n "
        lines.append(row + gap + "\n ".join(f'"{piece}"' for piece in pieces) + "},")
    return HEAD + "\n".join(lines) + "\n"


if __name__ == "__main__":
    TABLE.write_text(table())
