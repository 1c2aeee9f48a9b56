"""Shortens a list of tensors' names to a job's patterns, as in layers.{0..31}.{k,v}_proj."""
from __future__ import annotations

import itertools
import os
from collections.abc import Hashable, Mapping
from typing import TypeVar

Kind = TypeVar("Kind", bound=Hashable)
MAX_LIST, MAX_BRACES = 120, 8  # characters between braces, and a job's limit on their pairs


def is_number(word: str) -> bool:
    return word.isascii() and word.isdigit() and word == str(int(word))


def number_patterns(words: list[str]) -> list[str]:
    numbers = sorted(map(int, words))
    runs = [[number for _, number in run] for _, run in
            itertools.groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    listed = ",".join(map(str, numbers))
    if len(runs) > 2 and len(listed) <= MAX_LIST:
        return [f"{{{listed}}}"]
    return [f"{{{run[0]}..{run[-1]}}}" if len(run) > 1 else str(run[0]) for run in runs]


def word_patterns(words: list[str]) -> list[str]:
    if len(words) == 1 or len(",".join(words)) > MAX_LIST:
        return words
    ending = os.path.commonprefix([word[1:][::-1] for word in words])[::-1]
    ending = ending[ending.index("_"):] if "_" in ending else ""
    return ["{" + ",".join(word.removesuffix(ending) for word in words) + "}" + ending]


def patterns(tensors: Mapping[str, Kind]) -> list[tuple[str, Kind]]:
    """Names of one kind that differ in one part are joined: numbers first, from the last part."""
    rows = [(tuple(name.split(".")), kind) for name, kind in tensors.items()]
    depth = max(len(parts) for parts, _ in rows)
    for joins, join in ((is_number, number_patterns), (str.isidentifier, word_patterns)):
        for at in reversed(range(depth)):
            groups: dict[tuple[tuple[str, ...], tuple[str, ...] | None, Kind], list[str]] = {}
            for parts, kind in rows:
                if at < len(parts) and joins(parts[at]) and "".join(parts).count("{") < MAX_BRACES:
                    groups.setdefault((parts[:at], parts[at + 1:], kind), []).append(parts[at])
                else:
                    groups[parts, None, kind] = []
            rows = [(head if tail is None else (*head, part, *tail), kind)
                    for (head, tail, kind), words in groups.items()
                    for part in (join(words) if words else [""])]
    return [(".".join(parts), kind) for parts, kind in rows]
