import re
import subprocess
import sys
import time
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reference.text import tokenize, tokens


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't go!It’s 'BAD', well-made.", "don't go ! it's bad , well made ."),
        ("one<br />two <i>3</i> &lt; 4 &amp; caf&eacute;", "one two 3 4 café"),
        ("I <3 it, 5 > 4", "i 3 it , 5 4"),
        ("Très ÉMOUVANT, Straße", "très émouvant , straße"),
        ("ОЧЕНЬ плохо; ΚΑΛΟΣ İYİ", "очень плохо ; καλος iyi"),
        ("很好看！ＯＫ了", "很 好 看 ! ok 了"),
        ("すごいです ｶﾞ", "す ご い で す ガ"),
        ("좋은 영화", "좋 은 영 화"),
        ("बहुत अच्छी फ़िल्म।", "बहुत अच्छी फ़िल्म ।"),
        ("ดีมาก", "ดี ม า ก"),
        ("جَيِّد؟", "جَيِّد ؟"),
        ("❤\ufe0fgreat👍👍", "❤ great 👍 👍"),
        ("soft\u00adhyphen zero\u200bwidth \ufeffmark", "softhyphen zero width mark"),
        ("a\x00b\x85c\x1bd\ud800e \u0301", "a b c d e"),
        ("", ""),
    ],
)
def test_tokens_are_right_for_the_script(text, expected):
    expected = unicodedata.normalize("NFC", expected).split()
    assert tokenize(text) == expected
    assert tokenize(unicodedata.normalize("NFD", text)) == expected


def test_the_bag_of_words_recipe_cleans_as_its_tutorial_does():
    text = "I was NOT happy, and can't: see http://a.b/c?d=1, me@x.org or 3.50 in B52. No! 不好"
    expected = "not happy can't see <url> <email> <number> b52 . no ! 不 好"
    assert tokenize(text, "bag-of-words") == expected.split()


def test_the_glove_recipe_keeps_stop_words_and_its_punctuation():
    assert " ".join(tokenize("The end... (is) a: mess;!", "glove")) == "the end ... is a : mess ; !"


@given(st.lists(st.text("abÉ' .-\n好", max_size=12), max_size=8), st.integers(1, 30))
def test_any_batching_gives_what_a_regular_expression_finds(texts, batch_length):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tokens, "_BATCH_LENGTH", batch_length)
        (ids, offsets), numbers = tokens.number_words(texts, "plain")
    words = list(numbers)
    found = [[words[i] for i in ids[offsets[r] : offsets[r + 1]]] for r in range(len(texts))]
    assert found == [re.findall(r"[abé]+(?:'[abé]+)*|[.好]", text.lower()) for text in texts]


@given(st.text(st.characters()), st.sampled_from(["plain", "bag-of-words", "glove"]))
def test_no_token_is_empty_or_spans_lines(text, cleaning):
    assert all(token and "\n" not in token for token in tokenize(text, cleaning))


@pytest.mark.parametrize(
    "unit", ["<a", "&a", "a", "a@", "1.", "www.", ".", "\u0301", "\u0301\u0316"]
)
def test_repetitive_text_takes_linear_time(unit):
    start = time.process_time()
    tokenize("@ www. x" + unit * 100_000 + "x", "bag-of-words")
    assert time.process_time() - start < 3  # quadratic work would take minutes


def test_text_features_load_neither_torch_nor_numba():
    unwanted = {"torch", "numba", "perceptron_tutorial"}
    code = f"import sys, reference.text; print({unwanted} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
