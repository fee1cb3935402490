import json
import os
from pathlib import Path

import numpy as np
import pytest

from perceptron_tutorial.arrays import pack_lines, read_arrays, write_arrays
from perceptron_tutorial.model_file import VERSION, load_model, save_model

VERSION_1 = Path(__file__).parent / "version1"
PINNED = {
    f"{file.parent.name}/{name}": predictions
    for file in sorted(Path(__file__).parent.glob("version*/predictions.json"))
    for name, predictions in json.loads(file.read_text(encoding="utf-8")).items()
}


@pytest.mark.parametrize("name", PINNED)
def test_a_model_of_any_version_still_predicts_what_it_did(perceptron, name):
    """These files are never regenerated: a later version must read them as they are."""
    found = perceptron.json("predict", VERSION_1.parent / name, *PINNED[name])["predictions"]
    for prediction, (label, score) in zip(found, PINNED[name].values(), strict=True):
        assert prediction["label"] == label
        assert prediction["score"] == pytest.approx(score, abs=1e-4)  # float32 sums


def test_every_version_has_its_files():
    assert {name.split("/")[0] for name in PINNED} == {f"version{n + 1}" for n in range(VERSION)}


@pytest.mark.parametrize("path", sorted(VERSION_1.glob("*.model")), ids=lambda path: path.name)
def test_a_version_1_model_opens_whole_and_gains_a_threshold_of_zero(path):
    save_model(load_model(path), Path("m"))
    old, new = read_arrays(path), read_arrays(Path("m"))
    headers = [json.loads(arrays.pop("header").tobytes()) for arrays in (old, new)]
    assert headers[1] == headers[0] | {"version": VERSION, "threshold": 0}
    np.testing.assert_equal(new, old)


def test_no_damage_goes_unnoticed():
    whole = (VERSION_1 / "numbers.model").read_bytes()
    row = np.array([[0.3, 0.8]])
    expected = load_model(VERSION_1 / "numbers.model").scores(row)
    refused = 0
    for at in range(0, len(whole), 7):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 4]) + whole[at + 1 :]):
            Path("m").write_bytes(damaged)
            try:
                model = load_model(Path("m"))
            except ValueError as error:
                assert "damaged" in str(error)
                refused += 1
            else:  # the bit was in a field of no consequence, such as a date
                assert model.scores(row) == expected
    assert refused > len(whole) / 7


def edited(name, change):
    arrays = read_arrays(VERSION_1 / name)
    header = json.loads(arrays["header"].tobytes())
    change(header, arrays)
    write_arrays(Path("m"), arrays | {"header": pack_lines([json.dumps(header)])})
    return "m"


@pytest.mark.parametrize(
    "change",
    [
        lambda header, arrays: arrays.pop("scales"),
        lambda header, arrays: arrays.update(pairs=arrays["pairs"][::-1]),
        lambda header, arrays: arrays.update({"parameter.W": np.ones((1, 3))}),
        lambda header, arrays: arrays.update({"parameter.b": np.array([np.nan])}),
        lambda header, arrays: arrays.update(words=np.array([print], dtype=object)),
        lambda header, arrays: header.update(model="forest"),
        lambda header, arrays: header.update(version=2),
        lambda header, arrays: header.update(version=2, threshold=float("nan")),
        lambda header, arrays: header.update(version=2, threshold="high"),
        lambda header, arrays: header["schema"].update(positions=[3]),
    ],
)
def test_parts_that_do_not_fit_and_pickles_are_refused(perceptron, change):
    assert "damaged" in perceptron.error("predict", edited("text.model", change), "good")


def test_a_later_version_asks_for_an_upgrade(perceptron):
    path = edited("text.model", lambda header, arrays: header.update(version=VERSION + 1))
    assert "upgrade" in perceptron.error("predict", path, "good")


def test_the_model_is_one_file_at_the_path_given_and_needs_no_other(perceptron, vectors):
    trained = perceptron.json("train", "sample", "-o", "no-suffix", "--vectors", vectors)
    vectors.unlink()
    assert sorted(os.listdir()) == ["cache", "no-suffix"]
    assert perceptron.json("evaluate", "no-suffix", "sample")["roc_auc"] == trained["roc_auc"]


def test_a_failed_save_keeps_the_old_model(perceptron, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    Path("m").write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    assert "No space" in perceptron.error("train", "sample", "-o", "m")
    assert (os.listdir(), Path("m").read_text()) == (["m"], "old")


@pytest.mark.parametrize("output", ["data.tsv", "./data.tsv", "link", ".", "missing/m"])
def test_the_data_is_never_overwritten(perceptron, output):
    Path("data.tsv").write_text("1\tgood\n0\tbad\n")
    Path("link").symlink_to("data.tsv")
    message = perceptron.error("train", "data.tsv", "-o", output)
    assert "is an input" in message or "Cannot write" in message
    assert Path("data.tsv").read_text() == "1\tgood\n0\tbad\n"
