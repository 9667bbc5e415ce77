"""Writes providers/plugin/schemas.def from the operators' schemas: python -m tools.schema_table"""

import textwrap
from collections.abc import Iterator
from itertools import groupby

from onnx import AttributeProto, defs
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from tools import native

TABLE = native.ROOT / "providers/plugin/schemas.def"
HEAD = """/* Written by tools/schema_table.py. Each row is an operator of ONNX, the opsets
 * in which it changed, and its type parameters and attributes in those. The parameters are those of
 * the inputs, '>', and those of the outputs. A default follows its attribute, after '=' and a
 * letter for its type. The names of com.microsoft's operators start with a dot. */
"""
Schema = tuple[str, int, str, str]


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


def signature(inputs: list[tuple[str, str]], outputs: list[tuple[str, str]]) -> str:
    """From names and types. A kernel refers to a slot of one fixed type by the slot's name."""
    slots = [*inputs, (">", ">"), *outputs]
    return " ".join(name.replace(" ", "_") if "(" in kind else kind for name, kind in slots)


def standard_schemas() -> Iterator[Schema]:
    for s in defs.get_all_schemas_with_history():
        if not s.domain:
            defaults = {name: a.default_value for name, a in s.attributes.items()}
            slots = ([(p.name, p.type_str) for p in side] for side in (s.inputs, s.outputs))
            yield s.name, s.since_version, signature(*slots), attributes(defaults)


def contrib_schemas() -> Iterator[Schema]:
    """ONNX Runtime also has some operators of its own in ONNX's domain."""
    for s in get_all_operator_schema():
        if s.domain not in ("", "com.microsoft"):
            continue
        defaults = {k: AttributeProto.FromString(a._default_value) for k, a in s.attributes.items()}
        slots = ([(p.name, p.typeStr) for p in side] for side in (s.inputs, s.outputs))
        name = f".{s.name}" if s.domain else s.name
        yield name, s.since_version, signature(*slots), attributes(defaults)


def literal(text: str) -> list[str]:
    pieces = textwrap.wrap(text, 94, drop_whitespace=False, break_on_hyphens=False) or [""]
    return [f'"{piece}"' for piece in pieces]


def table() -> str:
    schemas = {s[:2]: s for s in (*contrib_schemas(), *standard_schemas())}
    lines = []
    for (name, types, text), run in groupby(sorted(schemas.values()), lambda s: (s[0], *s[2:])):
        opsets = ", ".join(str(s[1]) for s in run)
        cells = [f'{{"{name}", {{{opsets}}}', *("\n ".join(literal(t)) for t in (types, text))]
        lines.append((", " if len(", ".join(cells)) < 99 else ",\n ").join(cells) + "},")
    return HEAD + "\n".join(lines) + "\n"


if __name__ == "__main__":
    TABLE.write_text(table())
