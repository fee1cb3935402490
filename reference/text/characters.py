"""Where tokens begin and end, decided from each character's Unicode properties."""

import sys
import unicodedata

import numpy as np
from numpy.typing import NDArray

# The part that a character plays. The last three are settled by looking at its neighbours.
GAP, LETTER, SOLO, TAIL, APOSTROPHE, MARK, UNSEEN = range(7)

PLACEHOLDERS = {"\ufdd0": "<url>", "\ufdd1": "<email>", "\ufdd2": "<number>"}
"""Code points that Unicode reserves for a program's own use, and the tokens they stand for."""

_PUNCTUATION = {*".,!?;:()¡¿。、،؟।", "...", *PLACEHOLDERS}
# Scripts without spaces between words, and Korean, whose endings are glued to its words.
_ONE_BY_ONE = (
    "CJK", "IDEOGRAPHIC", "HIRAGANA", "KATAKANA", "HALFWIDTH", "BOPOMOFO", "HANGUL", "YI ",
    "THAI", "LAO ", "KHMER", "MYANMAR",
)  # fmt: skip
_COMPLETES_A_SYLLABLE = ("HANGUL JUNGSEONG", "HANGUL JONGSEONG")
_MOST_MARKS = 30  # on one character; normalising a longer run takes quadratic time

_PARTS = np.full(sys.maxunicode + 1, UNSEEN, dtype=np.uint8)  # filled as characters are met
_PART_OF_A_MARK = np.array([GAP, LETTER, TAIL, TAIL, GAP], dtype=np.uint8)  # by its base's part


def find_tokens(codes: NDArray[np.uint32]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which code points begin a token, and which lie in one. The first and last must be spaces."""
    parts = _PARTS.take(codes)
    unsettled = (parts >= APOSTROPHE).nonzero()[0]
    if unsettled.size:
        _settle(parts, codes, unsettled)
    letter = parts == LETTER
    begins = parts == SOLO
    begins[1:] |= letter[1:] > letter[:-1]
    return begins, parts != GAP


def _settle(parts: NDArray[np.uint8], codes: NDArray[np.uint32], at: NDArray[np.intp]) -> None:
    """A mark joins the character it sits on; an apostrophe joins two letters, as in "don't"."""
    found = parts[at]
    if (highest := found.max()) == UNSEEN:
        new = np.unique(codes[at[found == UNSEEN]])
        _PARTS[new] = [_part(chr(code)) for code in new.tolist()]
        parts[at] = found = _PARTS[codes[at]]
    if highest >= MARK:
        marks = at[found == MARK]
        bases = np.maximum.accumulate(np.where(parts[marks - 1] == MARK, 0, marks - 1))
        parts[marks] = np.where(marks - bases > _MOST_MARKS, GAP, _PART_OF_A_MARK[parts[bases]])
        at = at[found == APOSTROPHE]
    parts[at] = (parts[at - 1] == LETTER) & (parts[at + 1] == LETTER)


def _part(character: str) -> int:
    category = unicodedata.category(character)
    name = unicodedata.name(character, "")
    if character in "'’ʼ´":
        return APOSTROPHE
    if category == "Cf":  # invisible: joiners and soft hyphens, but also the zero-width space
        return GAP if character == "\u200b" else MARK
    if category[0] == "M" or name.startswith(_COMPLETES_A_SYLLABLE) or character in "ﾞﾟ":
        return MARK
    if category[0] in "LN":
        return SOLO if name.startswith(_ONE_BY_ONE) else LETTER
    newer_emoji = category == "Cn" and "\U0001f000" <= character <= "\U0001faff"
    if category in ("So", "Sc") or newer_emoji:
        return SOLO
    return SOLO if unicodedata.normalize("NFKC", character) in _PUNCTUATION else GAP
