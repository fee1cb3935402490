"""What is done to a text before it is split, and which of its tokens are kept."""

import html
import re
import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from reference.text.characters import PLACEHOLDERS

STOP_WORDS = frozenset(
    """a an the and or but in on at to for of with by
    be am is are was were been being have has had having do does did doing done
    can could may might must shall should will would this that these those""".split()  # noqa: SIM905
)

# Every pattern gives up at the next place where it could begin, so none takes quadratic time.
_TAG = re.compile(r"<[/!]?[a-zA-Z-][^<>]*+>")
_ENTITY = re.compile(r"&#?\w{1,10};")
_URL = re.compile(r"(?:https?://|www\.)\S*[^\s.,!?)]", re.IGNORECASE)
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]++@[\w-]++(?:\.[\w-]+)+")
_NUMBER = re.compile(r"\d(?<!\w\d)\d*+(?:[.,]\d+)*+(?!\w)")
_URL_MARK, _EMAIL_MARK, _NUMBER_MARK = PLACEHOLDERS


class Cleaning(NamedTuple):
    prepare: Callable[[str], str]
    """Rewrites a whole text."""
    rename: Callable[[str], str] | None = None
    """Rewrites one lower-case token; the empty string drops it."""


def strip_html(text: str) -> str:
    if "<" in text:
        text = _TAG.sub(" ", text)
    if "&" in text:
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
    return text


def _with_placeholders(text: str) -> str:
    text = strip_html(text)
    if "://" in text or "www." in text.lower():
        text = _URL.sub(_URL_MARK, text)
    if "@" in text:
        text = _EMAIL.sub(_EMAIL_MARK, text)
    return _NUMBER.sub(_NUMBER_MARK, text)


def _content_word(token: str) -> str:
    if token in ("!", "?", ".") or token in PLACEHOLDERS:
        return PLACEHOLDERS.get(token, token)
    one_letter = len(token) == 1 and (token.islower() or token.isdigit())  # 好 is a whole word
    return "" if one_letter or token in STOP_WORDS or _is_punctuation(token) else token


def _with_ellipses(text: str) -> str:
    return strip_html(text).replace("...", "…")  # one character, whose token is "..."


def _word_or_stop(token: str) -> str:
    keep = token in (".", ",", "!", "?", ";", ":", "...") or not _is_punctuation(token)
    return token if keep else ""


def _is_punctuation(token: str) -> bool:
    return not token or unicodedata.category(token[0])[0] == "P"


CLEANINGS = {
    "plain": Cleaning(strip_html),
    "bag-of-words": Cleaning(_with_placeholders, _content_word),
    "glove": Cleaning(_with_ellipses, _word_or_stop),
}
