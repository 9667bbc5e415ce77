"""Prints src/ops/text/unicode_tables.c, from the Unicode version of the Python running it."""

from __future__ import annotations

import sys
import textwrap
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby

CODES = range(sys.maxunicode + 1)
DOTTED_CAPITAL_I, DOTLESS_SMALL_I = 0x130, 0x131


def lower(code: int) -> int:
    return ord(chr(code).lower()[0])


def upper(code: int) -> int:
    """Python gives full mappings. Where one is longer, the simple one is title case, or none."""
    forms = chr(code).upper(), chr(code).title(), chr(code)
    return next(ord(form) for form in forms if len(form) == 1)


def cycles() -> dict[int, int]:
    """Leads from each character to the next that differs from it only in case."""
    groups = defaultdict(list)
    for code in CODES:
        if code not in (DOTTED_CAPITAL_I, DOTLESS_SMALL_I):
            groups[lower(upper(code))].append(code)
    return {a: b for g in groups.values() for a, b in zip(g, g[1:] + g[:1], strict=True)}


def runs(mapping: Mapping[int, int]) -> Iterator[str]:
    shifts = sorted((code, to - code) for code, to in mapping.items() if to != code)
    at = 0
    while at < len(shifts):
        first, shift = shifts[at]
        step, count = 2 if shifts[at + 1 : at + 2] == [(first + 2, shift)] else 1, 1
        while shifts[at + count : at + count + 1] == [(first + count * step, shift)]:
            count += 1
        yield f"{{{first},{(count - 1) * step + 1},{step},{shift}}}"
        at += count


def braced(items: Iterable[str]) -> str:
    return "{\n" + textwrap.indent(textwrap.fill(", ".join(items), 96), "    ") + "};"


def main() -> None:
    print(f"/* Unicode {unicodedata.unidata_version}, as tools/unicode_tables.py prints it. */")
    print('#include "ops/text/unicode.h"\n\n/* clang-format off */')
    mappings = {
        "lower": {code: lower(code) for code in CODES},
        "upper": {code: upper(code) for code in CODES},
        "other": cycles(),
    }
    for name, mapping in mappings.items():
        print(f"static const case_run {name}_runs[] = {braced(runs(mapping))}")
        print(f"const case_table {name}_case = {{{name}_runs, COUNT_OF({name}_runs)}};\n")
    starts = [(next(g), k) for k, g in groupby(CODES, lambda c: unicodedata.category(chr(c)))]
    names = sorted({name for _, name in starts})
    print(f'const char category_names[] = "{"".join(names)}";')
    packed = [str(start << 5 | names.index(name)) for start, name in starts]
    print(f"const uint32_t category_runs[] = {braced([*packed, str(len(CODES) << 5)])}")
    print("/* clang-format on */")


if __name__ == "__main__":
    main()
