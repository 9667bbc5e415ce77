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


def page(build: Path = native.BUILD) -> str:
    return HEAD + "\n## Functions\n" + table(build)


if __name__ == "__main__":
    PAGE.write_text(page())
