"""Writes src/ort/plugin/schemas.def from onnx's schemas: python -m tools.schema_table"""

import textwrap
from itertools import groupby

from onnx import AttributeProto, defs

from tools import native

TABLE = native.ROOT / "src/ort/plugin/schemas.def"
HEAD = """/* Written by tools/schema_table.py. Each row is an operator of ONNX, the opsets
 * in which it changed, and its attributes in those. A default follows its name, after '=' and a
 * letter for its type. */
"""


def describe(attribute: defs.OpSchema.Attribute) -> str:
    default = attribute.default_value
    texts: dict[int, str] = {
        AttributeProto.INT: f"=i{default.i}",
        AttributeProto.FLOAT: f"=f{default.f:.9g}",
        AttributeProto.STRING: f"=s{default.s.decode()}",
    }
    text = texts.get(default.type, "")
    return attribute.name + ("" if " " in text else text)


def attributes(schema: defs.OpSchema) -> str:
    return " ".join(describe(schema.attributes[name]) for name in sorted(schema.attributes))


def table() -> str:
    schemas = [s for s in defs.get_all_schemas_with_history() if not s.domain]
    schemas.sort(key=lambda s: (s.name, s.since_version))
    lines = []
    for (name, text), run in groupby(schemas, lambda s: (s.name, attributes(s))):
        opsets = ", ".join(str(s.since_version) for s in run)
        pieces = textwrap.wrap(text, 94, drop_whitespace=False, break_on_hyphens=False) or [""]
        row = f'{{"{name}", {{{opsets}}},'
        gap = " " if len(row) + len(text) < 95 else "\n "
        lines.append(row + gap + "\n ".join(f'"{piece}"' for piece in pieces) + "},")
    return HEAD + "\n".join(lines) + "\n"


if __name__ == "__main__":
    TABLE.write_text(table())
