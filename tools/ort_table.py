"""Writes docs/onnxruntime-reference.md from the built library: python -m tools.ort_table"""

import re
import subprocess
import textwrap
from pathlib import Path
from typing import NamedTuple

from tools import native

PAGE = native.ROOT / "docs/onnxruntime-reference.md"
HEAD = """# ONNX Runtime's functions and options

<!-- Written by `python -m tools.ort_table`. -->

For look-up. [Switching from ONNX Runtime](onnxruntime.md) says what matters in practice.
"""
SOURCE = native.ROOT / "src/ort_abi"
TABLES = {
    "OrtApi": SOURCE / "slots.def",
    "OrtEpApi": SOURCE / "ep_slots.def",
    "OrtCompileApi": SOURCE / "compile_slots.def",
    "OrtModelEditorApi": SOURCE / "editor_slots.def",
    "OrtInteropApi": SOURCE / "interop_slots.def",
}
KEYS = native.ROOT / "src/base/ort_keys.def"
SCOPES = {
    "SESSION": "A session's entries",
    "RUN": "A run's entries",
    "ENVIRONMENT": "The environment's entries",
    "VARIABLE": "Environment variables",
    "CUDA": "The CUDA provider's options",
    "FUNCTION": "Functions that change nothing",
}
EFFECTS = {
    "WORKS": "Works",
    "FOR_PLUGINS": "Passed on",
    "NO_EFFECT": "None",
    "REFUSED": "Refused",
    "REFUSED_IF_SAVING": "Refused when saving",
    "REFUSED_WITH_DEVICE": "Refused with an accelerator",
    "REFUSED_WITH_CACHES": "Refused with GroupQueryAttention",
    "REFUSED_WITH_EXPERTS": "Refused with MoE or QMoE",
}


class Slot(NamedTuple):
    kind: str
    name: str
    result: str
    parameters: str


def slots(path: Path) -> list[Slot]:
    rows = re.findall(
        r"^(CALL|HINT|VOID|GIVE)\((\w+),([^(]*)(\(.*?\))\)$", path.read_text(), re.M | re.S
    )
    usual = {"CALL": "OrtStatus *", "HINT": "OrtStatus *", "VOID": "void"}
    return [
        Slot(kind, name, usual.get(kind, result.strip(" ,\n")), rest)
        for kind, name, result, rest in rows
    ]


def not_offered(build: Path) -> set[str]:
    """The slots that no file but the one with the stubs defines."""
    folders = [build / name for name in ("ort", "ort_abi", "plugin")]
    objects = [p for folder in folders for p in folder.rglob("*.o") if p.name != "stubs.c.o"]
    listing = subprocess.run(
        ["nm", "--defined-only", "-j", *objects], capture_output=True, text=True, check=True
    )
    defined = set(listing.stdout.split())
    return {
        s.name for path in TABLES.values() for s in slots(path) if f"ort_{s.name}" not in defined
    }


def table(build: Path) -> str:
    absent = not_offered(build)
    counts = [
        "",
        "| Table | Offered | Accepted, with no effect | Not offered |",
        "| --- | --- | --- | --- |",
    ]
    lists = []
    for name, path in TABLES.items():
        groups: dict[str, list[str]] = {"Offered": [], "Accepted": [], "Not offered": []}
        for slot in slots(path):
            lacking = "Accepted" if slot.kind == "HINT" else "Not offered"
            groups[lacking if slot.name in absent else "Offered"].append(slot.name)
        counts.append(f"| {name} | " + " | ".join(str(len(g)) for g in groups.values()) + " |")
        lists += ["", f"### {name}"]
        for title, names in groups.items():
            lists += (
                ["", textwrap.fill(f"**{title}:** {', '.join(sorted(names))}.", 100)]
                if names
                else []
            )
    return "\n".join(counts + lists) + "\n"


class KeyRow(NamedTuple):
    scope: str
    effect: str
    keys: list[str]  # with their defaults
    note: str

    @property
    def names(self) -> list[str]:
        return [key.partition("=")[0] for key in self.keys]


def key_rows() -> list[KeyRow]:
    text = re.sub(r'"\s+"', "", KEYS.read_text())
    rows = re.findall(r'^KEYS\((\w+), (\w+),\s+"(.*?)",\s+"(.*?)"\)$', text, re.M)
    return [KeyRow(scope, effect, keys.split(), note) for scope, effect, keys, note in rows]


def key_cell(row: KeyRow) -> str:
    """A key that can be refused is shown with the values that never are."""
    cells = []
    for key in row.keys:
        name, _, harmless = key.partition("=")
        shown = harmless and row.effect.startswith("REFUSED")
        cells.append(f"`{name}`" + (f" (unless {harmless.replace('|', ' or ')})" if shown else ""))
    return ", ".join(cells)


def options() -> str:
    lines = []
    for scope, title in SCOPES.items():
        lines += ["", f"### {title}", "", "| Name | Effect | Note |", "| --- | --- | --- |"]
        rows = (row for row in key_rows() if row.scope == scope)
        lines += [f"| {key_cell(row)} | {EFFECTS[row.effect]} | {row.note} |" for row in rows]
    return "\n".join(lines) + "\n"


def page(build: Path = native.BUILD) -> str:
    return HEAD + "\n## Options\n" + options() + "\n## Functions\n" + table(build)


if __name__ == "__main__":
    PAGE.write_text(page())
