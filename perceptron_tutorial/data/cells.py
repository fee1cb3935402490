"""What a cell looks like: a column's name, a label or a number."""

import re
import unicodedata
from collections.abc import Sequence

TEXT_NAMES = {
    "text", "texts", "review", "reviews", "reviewtext", "reviewbody", "sentence", "sentences",
    "content", "body", "comment", "commenttext", "tweet", "message", "document", "phrase",
}  # fmt: skip
LABEL_NAMES = {"label", "labels", "sentiment", "class", "polarity", "target", "species", "y"}
RATING_NAMES = {"stars", "star", "rating", "ratings", "starrating", "score", "overall"}
ID_NAMES = {"", "id", "idx", "index", "row", "rowid", "unnamed0", "indexlevel0"}

POLARITY = {
    **dict.fromkeys(["0", "-1", "neg", "negative", "no", "false", "bad", "ham"], 0),
    **dict.fromkeys(["1", "pos", "positive", "yes", "true", "good", "spam"], 1),
}
"""Labels that say which class they are."""

_NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,'\s]*+(?:[eE][-+]?\d+)?")
_UNIT = re.compile(r"\s?([%$¢-¥₠-₿])\s?")  # per cent, and the currency signs
_PLAIN_NUMBER = re.compile(r"[-+]?\d{1,15}(?:[.,]\d{1,15})?")


def name_key(name: str) -> str:
    """The same for "Petal length" and "petal_length"."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def label_key(label: str) -> str:
    """The same for " Very good" and "very_good", and for "1", "+1" and "1.0"."""
    key = "".join(unicodedata.normalize("NFKC", label).casefold().replace("−", "-").split())
    if _PLAIN_NUMBER.fullmatch(key):
        return f"{float(key.replace(',', '.')) + 0:.15g}"
    return key.replace("_", "")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(split_unit(cell)[0]) is not None


def split_unit(cell: str) -> tuple[str, str]:
    """("-2.5", "$") for "-$2.5", ("8", "%") for "8 %", and ("3", "") for "3"."""
    before, *rest = _UNIT.split(cell := cell.strip(), maxsplit=1)
    if rest and (before in ("", "-", "+", "−") or not rest[1]):
        return before + rest[1], rest[0]
    return cell, ""


def spread[T](rows: Sequence[T], most: int = 1000) -> Sequence[T]:
    """A sample from all through a file, which may be sorted. The step is odd: it may alternate."""
    return rows[:: len(rows) // most | 1]
