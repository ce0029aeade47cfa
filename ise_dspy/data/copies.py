"""Find near copies: texts that differ only in times, dates, ids, letter case, spacing or punctuation.

A text's key depends on that text alone, so the work is linear and a new row never changes an older row's key. Any other
number, such as a battery's level, makes two texts differ.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter

from ise_dspy.data.rows import Row
from ise_dspy.deliberators.records import fingerprint

MAX_IN_ONE_GROUP = 0.9
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[a-z]{0,4}(?:ber|ary)|ch|il|e|y|ust|t)?\b\.?"
_STAMP = re.compile(
    rf"""
    (?<![a-z\d]) (?=[a-z]{{0,9}}+(?:(?<=day)|[^\d]{{0,6}}\d)) (?:  # The look ahead only saves time.
        [\da-f]{{8}} (?:-[\da-f]{{4}}){{3}} -[\da-f]{{12}}  # A UUID.
      | (?=[a-f]{{0,8}}\d) (?=\d{{0,16}}[a-f]) [\da-f]{{8,}} | (?<![.,$€£¥])\d{{10,}}  # A hash, or a Unix time.
      | (?:id|ref)\W{{1,3}}[a-z]{{0,4}}-?\d+ | (?<=[#])\d{{4,}}
      | (?: \d{{4}}[-/.]\d\d?[-/.]\d\d?t | ) \d\d?:\d\d (?::\d\d(?:[.,]\d+)?)?  # A time, perhaps after an ISO date.
        (?:\ ?(?:[ap]\.?m|z|utc|gmt|[a-z][sd]t)\b)? (?:[+-]\d\d:?\d\d)?
      | \d\d?\ ?[ap]m\b | \d\d?[点时](?:\d\d?分(?:\d\d?秒)?)?
      | \d{{4}}[-/.]\d\d?[-/.]\d\d? | \d\d?/\d\d?/\d{{2,4}} | \d\d?[-.]\d\d?[-.]\d{{4}}
      | (?:\d{{4}}年)?\d\d?月\d\d?[日号]
      | (?: {_MONTH}\ \d\d?(?:st|nd|rd|th)?\b | \d\d?(?:st|nd|rd|th)?\ {_MONTH} ) (?:,?\ \d{{4}})?
      | (?:mon|tues?|wed|wednes|thu|thurs|fri|sat|satur|sun)(?:day\b|(?=,?\ (?:\d|{_MONTH})))
    ) | (?:周|星期)[一二三四五六日天]
    """,
    re.VERBOSE,
)
_TOKEN = re.compile(r"(?:(?<!\w)-)?\d+(?:[.,]\d+)*|[^\W\d]+")


def copy_key(text: str) -> str:
    """A key that near copies share.

    >>> copy_key("[09:14] Battery at 5%.") == copy_key("[21:40] battery at 5%") != copy_key("[09:14] Battery at 80%.")
    True
    """
    tokens = _TOKEN.findall(_STAMP.sub(" ", _folded(text)))
    return fingerprint(" ".join(tokens) or text)


def has_stamp(text: str) -> bool:
    return bool(_STAMP.search(_folded(text)))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def join_copies(rows: Sequence[Row], key: Callable[[Row], str] = attrgetter("copy_key")) -> list[Row]:
    """Merge the groups of rows with one `key`, so that whatever keeps groups whole keeps copies together.

    Texts that many users share can chain nearly all groups into one. In that case the user's own groups are not merged.
    """
    joined = _join(rows, key)
    if max(Counter(row.group for row in joined).values(), default=0) <= MAX_IN_ONE_GROUP * len(rows):
        return joined
    return _join(rows, lambda row: key(row) if row.group == row.id else row.group)


def _join(rows: Sequence[Row], key: Callable[[Row], str]) -> list[Row]:
    """Union-find over the groups."""
    parents = {row.group: row.group for row in rows}

    def root(group: str) -> str:
        while parents[group] != group:
            parents[group] = parents[parents[group]]
            group = parents[group]
        return group

    first_group: dict[str, str] = {}
    for row in rows:
        parents[root(row.group)] = root(first_group.setdefault(key(row), row.group))
    return [row if root(row.group) == row.group else replace(row, group=root(row.group)) for row in rows]


def related_to(rows: Sequence[Row]) -> Callable[[Row], bool]:
    """A test of whether another row shares a group with one of these, or is a near copy of one."""
    groups, keys = {row.group for row in rows}, {row.copy_key for row in rows}
    return lambda row: row.group in groups or row.copy_key in keys
