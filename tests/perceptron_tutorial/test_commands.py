import csv
import random
import subprocess
import sys
import zipfile
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

from perceptron_tutorial import vectors as vector_cache

SAMPLE = (
    files("perceptron_tutorial.data")
    .joinpath("sample.tsv")
    .read_text(encoding="utf-8")
    .splitlines()[1:]
)
PIPELINES = [
    "sample",
    "sample --model perceptron",
    "sample --model mlp --hidden 6 4 --activation tanh",
    "sample --recipe bag-of-words",
    "sample --recipe glove --vectors vectors.txt",
    "sample --vectors vectors.txt --model mlp --weighting tfidf --emphasis --learning-rate .02",
    "xor --interactions",
    "xor --model mlp --hidden 8 --learning-rate .05 --epochs 30",
]


def write(lines, name="data.tsv"):
    Path(name).write_text("\n".join(lines), encoding="utf-8")
    return name


def test_the_default_learns_from_the_sample(perceptron):
    result = perceptron.json("train", "sample", "-o", "m", "--validation", 0.25)
    assert (result["scored_on"], result["rows"], result["warnings"]) == ("validation", 50, [])
    assert result["accuracy"] > 0.75
    lines = perceptron("predict", "m", "A wonderful story", "Dull and boring").out.splitlines()
    assert [line.split("\t")[0] for line in lines] == ["positive", "negative"]


@pytest.mark.parametrize("pipeline", PIPELINES)
def test_a_saved_model_scores_as_it_did_and_its_shares_sum_to_the_score(
    perceptron, vectors, pipeline
):
    data, *options = pipeline.split()
    trained = perceptron.json("train", data, "-o", "m", *options)
    assert trained["accuracy"] > 0.75
    again = perceptron.json("evaluate", "m", data)
    assert again["confusion_matrix"] == trained["confusion_matrix"]
    for text in ["0.9, 0.2"] if data == "xor" else ["Not great, and the film was dull!", "zzz"]:
        found = perceptron.json("explain", "m", text)
        total = found["baseline"] + sum(part["share"] for part in found["shares"])
        (predicted,) = perceptron.json("predict", "m", text)["predictions"]
        assert total == pytest.approx(predicted["score"], abs=1e-4)  # the model sums in float32


@pytest.mark.parametrize("options", ["", "--vectors vectors.txt"])
def test_shares_point_the_way_their_words_do(perceptron, vectors, options):
    perceptron("train", "sample", "-o", "m", *options.split())
    found = perceptron.json("explain", "m", "great and terrible")["shares"]
    share = {part["feature"]: part["share"] for part in found}
    assert share["terrible"] < 0 < share["great"]


@pytest.mark.parametrize("options", ["", "--recipe bag-of-words --validation .2"])
def test_a_sorted_file_trains_the_same_model_as_a_shuffled_one(perceptron, options):
    for name, lines in (("a", sorted(SAMPLE)), ("b", random.Random(0).sample(SAMPLE, len(SAMPLE)))):
        perceptron("train", write(lines), "-o", name, *options.split())
    assert Path("a").read_bytes() == Path("b").read_bytes()


def test_chinese_needs_no_segmenter(perceptron):
    texts = ["这部电影很好看", "这部电影不好看", "演员很好我喜欢", "演员不好我不喜欢"]
    perceptron("train", write(f"{t}\t{1 - i % 2}" for i, t in enumerate(texts)), "-o", "m")
    found = perceptron.json("predict", "m", "--json", "故事很好", "故事不好")["predictions"]
    assert [row["label"] for row in found] == ["1", "0"]


def test_metrics_and_mistakes_are_those_of_the_predictions(perceptron):
    perceptron("train", "sample", "-o", "m")
    data = write(
        ["1\tgreat", "1\tsuperb", "1\tterrible and awful", "0\tdull", "0\tgood", "1\tloved"]
    )
    result = perceptron.json("evaluate", "m", data, "--mistakes", 5)
    assert result["confusion_matrix"] == [[1, 1], [1, 3]]
    assert (result["rows"], result["accuracy"], result["precision"]) == (6, 4 / 6, 3 / 4)
    assert [mistake["place"] for mistake in result["mistakes"]] == [3, 5]
    assert "66.67%" in perceptron("evaluate", "m", data).out
    assert len(perceptron("predict", "m", "--file", data).out.splitlines()) == 6


def test_a_traced_step_moves_each_present_word_by_the_rate(perceptron):
    perceptron("train", "sample", "-o", "m", "--recipe", "bag-of-words", "--learning-rate", 0.25)
    trace = perceptron.json("explain", "m", "great film", "--trace", "negative")["trace"]
    moves = {weight["feature"]: weight["after"] - weight["before"] for weight in trace["weights"]}
    assert trace["error"] == -1
    assert moves == pytest.approx(dict.fromkeys(["(bias)", "great", "film"], -0.25), abs=1e-6)


def test_the_boundary_is_exported_in_the_original_units(perceptron):
    perceptron("train", "separable", "-o", "m", "-C", 1e4)
    perceptron("boundary", "m", "separable", "--csv", "line.csv")
    x1, x2, _ = np.loadtxt("line.csv", delimiter=",", skiprows=1).T
    assert len(x1) > 50
    np.testing.assert_allclose(np.polyfit(x1, x2, 1), [2, 1], atol=0.3)  # as far as 200 points tell


def test_the_boundary_between_two_words_has_score_zero(perceptron):
    perceptron("train", "sample", "-o", "m", "--recipe", "bag-of-words")
    (curve,) = perceptron.json("boundary", "m", "sample", "--axes", "Great", "awful")["curves"]
    found = perceptron.json("explain", "m", "great awful")
    weights = {part["feature"]: part["share"] for part in found["shares"]}
    scores = found["baseline"] + np.array(curve) @ [weights["great"], weights["awful"]]
    np.testing.assert_allclose(scores, 0, atol=1e-4)  # float32


def test_users_text_stays_text_in_terminals_plots_and_spreadsheets(perceptron):
    labels = ["=1+1 $\\frac$", "[/red]\x1b[2J"]
    rows = [f"{i % 2 + i / 10}\t{i % 3}\t{labels[i % 2]}" for i in range(8)]
    data = write(["@x $\\bad$\t-y\tlabel", *rows])
    shown = perceptron("train", data, "-o", "m", "--plot", "all.png")
    assert "\x1b" not in shown.out + shown.err
    assert "[/red]\\x1b[2J" in shown.out
    assert imread("all.png").shape[:2] == (880, 1100)  # all four panels
    assert perceptron("predict", "m", "0,0").out.startswith("'=1+1")
    perceptron("boundary", "m", data, "--csv", "line.csv")
    assert next(csv.reader(Path("line.csv").read_text().splitlines()))[:2] == ["'@x $\\bad$", "'-y"]


@pytest.mark.parametrize(
    ("arguments", "warning"),
    [
        ("xor", "stuck at 0.693"),
        ("sample --epochs 1", "had not converged"),
        ("sample --vectors foreign.txt", "Few words were found in the vectors: 0%"),
        ("sample --vectors foreign.txt", "200 of 200 rows have all-zero features"),
        ("sample --vectors foreign.txt", "predicts one class"),
    ],
)
def test_the_classic_failures_are_named(perceptron, arguments, warning):
    write(["gut 1 0", "schlecht -1 0"], "foreign.txt")
    assert warning in perceptron("train", *arguments.split(), "-o", "m").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.tsv", "missing.tsv: No such file"),
        ("iris", "choose two with --classes"),
        ("iris --classes setosa rose", 'no class "rose"'),
        ("xor --columns x1 x9", 'no column "x9"'),
        ("xor --recipe glove", "reads text"),
        ("sample --recipe glove", "needs --vectors"),
        ("sample --hidden 3", "--hidden does not apply"),
        ("sample --interactions", "--interactions does not apply"),
        ("sample --backend numpy --device cuda", "NumPy runs on the CPU"),
        ("sample --device cuda:99", "--device cuda:99 is not available"),
        ("xor --threshold 2", "a probability between 0 and 1"),
        ("xor --learning-rate 100 --l2 1", "diverge"),
    ],
)
def test_a_bad_request_is_an_error_and_writes_nothing(perceptron, arguments, message):
    assert message in perceptron.error("train", *arguments.split(), "-o", "m")
    assert not Path("m").exists()


def test_vectors_are_parsed_once_and_again_when_the_file_changes(vectors, monkeypatch):
    first = vector_cache.cached_vectors(vectors)
    with monkeypatch.context() as patch:
        patch.delattr(vector_cache, "read_vectors")
        np.testing.assert_array_equal(vector_cache.cached_vectors(vectors).matrix, first.matrix)
    vectors.write_text("new 1 2 3\n")
    assert list(vector_cache.cached_vectors(vectors).rows) == ["new"]


def test_files_of_one_archive_are_cached_apart_and_it_is_never_overwritten(perceptron):
    with zipfile.ZipFile("v.zip", "w") as archive:
        archive.writestr("a.txt", "good 1\n")
        archive.writestr("b.txt", "bad 1\n")
    found = [vector_cache.cached_vectors(Path("v.zip", name)).rows for name in ("a.txt", "b.txt")]
    assert found == [{"good": 0}, {"bad": 0}]
    problem = perceptron.error("train", "sample", "-o", "v.zip", "--vectors", "v.zip/a.txt")
    assert "is an input" in problem


def test_a_column_in_another_unit_is_pointed_out(perceptron):
    perceptron("train", write(["off,label", "5%,no", "6%,no", "14%,yes", "17%,yes"]), "-o", "m")
    right = perceptron("predict", "m", "15%")
    assert (right.out, right.err) == (perceptron("predict", "m", "0.15").out, "")
    assert "off is far outside its range" in perceptron("predict", "m", "15").err


def test_reproduce_gives_what_its_printed_options_give(perceptron, vectors):
    found = perceptron.json("reproduce", "sample", "--test", "sample", "--vectors", vectors)
    last = found["pipelines"][-1]
    options = [*last["options"].split(), "--vectors", vectors, "--test", "sample"]
    assert (
        perceptron.json("train", "sample", "-o", "m", *options)["accuracy"]
        == last["their_settings"]
    )
    assert perceptron("reproduce", "sample", "--test", "sample").out.count("skipped") == 4


@pytest.mark.parametrize(
    ("arguments", "heavy"),
    [(["--help"], {"numpy"}), (["predict", "m", "good"], {"torch", "numba", "matplotlib"})],
)
def test_quick_commands_load_no_heavy_library(perceptron, arguments, heavy):
    perceptron("train", "sample", "-o", "m", "--model", "perceptron")
    command = [sys.executable, "-X", "importtime", "-m", "perceptron_tutorial", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "perceptron_tutorial.cli" in loaded
    assert not heavy & loaded


def test_a_typed_row_may_begin_with_a_minus(perceptron):
    perceptron("train", "separable", "-o", "m")
    assert perceptron("predict", "m", "-1.5,2").out == perceptron("predict", "m", " -1.5,2").out


def test_a_file_given_as_a_text_is_pointed_out(perceptron):
    perceptron("train", "sample", "-o", "m")
    Path("reviews.txt").write_text("A wonderful story")
    assert "use --file" in perceptron("predict", "m", "reviews.txt").err
    assert "use --file" not in perceptron("predict", "m", "A wonderful story. " * 50).err


def test_leaving_neutral_out_keeps_the_synonyms_of_the_other_labels(perceptron):
    rows = "negative\tso dull\nneutral\ta film\npositive\tso fine\n" * 3
    Path("three.tsv").write_text("label\ttext\n" + rows)
    Path("two.tsv").write_text("0\tso dull\n1\tso fine\n")
    perceptron("train", "three.tsv", "-o", "m", "--classes", "negative", "positive")
    assert perceptron.json("evaluate", "m", "two.tsv")["confusion_matrix"] == [[1, 0], [0, 1]]


def test_a_class_that_is_seldom_predicted_is_named(perceptron):
    Path("train.tsv").write_text("good\tyes\n" * 9 + "bad\tno\n")
    Path("test.tsv").write_text("good\tyes\n" * 90 + "bad\tno\n" + "unheard of\tno\n" * 9)
    result = perceptron.json(
        "train", "train.tsv", "--test", "test.tsv", "-o", "m", "--class-weight", "none"
    )
    assert "seldom predicts no: for 1 rows, where 10" in result["warnings"][0]


def test_a_full_disk_names_the_output_and_leaves_nothing(perceptron, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    assert perceptron.error("train", "xor", "-o", "m") == "error: m: No space left on device."
    assert not any(Path().iterdir())


def test_an_option_of_descent_under_lbfgs_is_refused_by_its_name(perceptron):
    problem = perceptron.error("train", "xor", "-o", "m", "--solver", "lbfgs", "--batch-size", 32)
    assert "--batch-size does not apply to --solver lbfgs" in problem


@pytest.mark.parametrize("new", ["Avis\nsuper film\nnul\n", "avis,qui\nsuper film,Al\nnul,Bo\n"])
def test_predict_knows_a_header_by_the_name_it_had_in_training(perceptron, new):
    Path("train.csv").write_text("avis,note\nsuper film,1\nnul,0\nsuper,1\nfilm nul,0\n")
    Path("new.csv").write_text(new)
    perceptron("train", "train.csv", "-o", "m")
    predictions = perceptron.json("predict", "m", "--file", "new.csv")["predictions"]
    assert [prediction["label"] for prediction in predictions] == ["1", "0"]
