"""The seeded exports of bench/models.py: other vision families, and text in other shapes."""

from __future__ import annotations

import functools

from bench import models
from bench.zoo import Entry, each

# More lengths than a session keeps plans for.
LENGTHS = [8 + step * 37 % 121 for step in range(24)]


def entry(name: str, group: str, shapes: list[tuple[int, int]]) -> Entry:
    feeds = each(lambda: [models.feeds(name, *shape, padded=shape[0] > 1) for shape in shapes])
    return Entry(functools.partial(models.path_of, name), feeds, group=group)


ENTRIES = {name: entry(name, "Vision families", [(1, 0)]) for name in models.FAMILIES}
for text in ("minilm", "bert_base"):
    ENTRIES[f"{text}-batch-8"] = entry(text, "Text at batch 8", [(8, 128)])
    ENTRIES[f"{text}-lengths"] = entry(text, "Text of changing length", [(1, n) for n in LENGTHS])
