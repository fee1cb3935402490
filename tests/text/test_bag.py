import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from reference import LogisticRegression, NotFittedError
from reference.text import BagOfWords, counting, weighting

documents = st.lists(
    st.lists(st.sampled_from(["a", "b", "cc", "é", "word"]), max_size=7).map(" ".join), max_size=6
)


def by_name(bag, matrix):
    return matrix.toarray()[:, np.argsort(bag.get_feature_names_out())]


@given(documents, documents, st.booleans(), st.sampled_from(["count", "binary", "tfidf"]))
def test_features_equal_scikit_learns(train, test, pairs, kind):
    train, test = [*train, "a b"], [*test, "a unseen b"]
    settings = {"analyzer": "word", "token_pattern": r"\w+", "ngram_range": (1, 1 + pairs)}
    peer = CountVectorizer(binary=kind == "binary", **settings)
    peer = TfidfVectorizer(**settings) if kind == "tfidf" else peer
    bag = BagOfWords(pairs=pairs, weighting=kind)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(counting, "_BLOCK", 5)
        patch.setattr(weighting, "_BLOCK", 5)
        fitted, applied = bag.fit_transform(train), bag.transform(test)
    np.testing.assert_allclose(by_name(bag, fitted), peer.fit_transform(train).toarray())
    np.testing.assert_allclose(by_name(bag, applied), peer.transform(test).toarray())
    assert sorted(bag.get_feature_names_out()) == list(peer.get_feature_names_out())


def test_cell_numbers_do_not_overflow_in_a_wide_matrix():
    texts = [f"w{i}" for i in range(50_000)]
    matrix = BagOfWords(weighting="count").fit_transform(texts)
    assert np.array_equal(matrix.indices, np.arange(50_000))


def test_the_bayes_weightings_follow_their_formulas():
    texts, y = ["good good film", "bad film", "bad"], ["pos", "neg", "neg"]
    p, q = np.array([1, 1, 0]) + 2 / 3, np.array([0, 1, 2]) + 4 / 3  # good, film, bad
    p, q = p / p.sum(), q / q.sum()
    ratios, idf = np.log(p / q), np.log(4 / np.array([2, 3, 3])) + 1
    present = np.array([1, 1, 0])
    plain = BagOfWords(pairs=False, weighting="naive-bayes").fit_transform(texts, y)
    np.testing.assert_allclose(plain.toarray()[0], present * ratios)
    blend = BagOfWords(pairs=False, weighting="idf-bayes").fit_transform(texts, y)
    row = present * idf * np.sqrt(np.abs(ratios))
    np.testing.assert_allclose(blend.toarray()[0], row / np.linalg.norm(row))


@pytest.mark.parametrize(
    ("settings", "names"),
    [({"min_count": 2}, ["a", "b", "a b"]), ({"max_features": 2}, ["a", "b"])],
)
def test_rare_words_are_dropped_and_pairs_do_not_jump_over_them(settings, names):
    bag = BagOfWords(weighting="count", **settings)
    matrix = bag.fit_transform(["z a b", "a b", "a x b"])
    assert list(bag.get_feature_names_out()) == names
    assert matrix.toarray()[2].tolist() == [1, 1, 0][: len(names)]


def test_it_works_in_a_scikit_learn_search():
    texts, y = ["good", "not good", "bad", "not bad"] * 4, [1, 0, 0, 1] * 4
    pipeline = make_pipeline(BagOfWords(), LogisticRegression(l2=1e-4))
    search = GridSearchCV(clone(pipeline), {"bagofwords__pairs": [False, True]}, cv=2).fit(texts, y)
    assert (search.best_params_, search.best_score_) == ({"bagofwords__pairs": True}, 1)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: BagOfWords().transform(["a"]), NotFittedError, "not fitted"),
        (lambda: BagOfWords().fit("one text"), TypeError, "list of strings"),
        (lambda: BagOfWords().fit(["a", None]), TypeError, "row 1 is None"),
        (lambda: BagOfWords().fit(["", " - "]), ValueError, "no words"),
        (lambda: BagOfWords().fit({"text": ["a"]}), TypeError, "not one dict"),
        (lambda: BagOfWords(pairs="no").fit(["a"]), ValueError, "pairs must be"),
        (lambda: BagOfWords().fit([]), ValueError, "no words"),
        (lambda: BagOfWords(min_count=3).fit(["a"]), ValueError, "No word occurs 3 times"),
        (lambda: BagOfWords(weighting="naive-bayes").fit(["a"]), ValueError, "label per text"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_a_word_as_common_in_a_small_class_as_in_a_large_one_speaks_for_neither():
    texts = [f"film good w{i}" for i in range(90)] + [f"film bad v{i}" for i in range(10)]
    bag = BagOfWords(pairs=False, weighting="naive-bayes").fit(texts, [1] * 90 + [0] * 10)
    assert bag.scales_[bag.vocabulary_["film"]] == pytest.approx(0, abs=1e-12)
