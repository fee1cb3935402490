"""Folders and archives with one text a file."""

import tarfile
from pathlib import Path

import pytest

from perceptron_tutorial.data.sources import read_tables
from perceptron_tutorial.data.table import Layout


@pytest.mark.parametrize("source", ["aclImdb", "aclImdb.tar.gz"])
def test_the_imdb_layout_gives_both_parts_without_the_unlabelled_files(source):
    names = "train/pos/0 train/neg/0 train/unsup/0 test/pos/1 test/neg/1 train/urls_pos imdbEr"
    for name in names.split():
        path = Path("aclImdb", name + ".txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
    with tarfile.open("aclImdb.tar.gz", "w:gz") as archive:
        archive.add("aclImdb")
    train, test = read_tables(source, ["train", "test"], Layout())
    assert train.columns == [["train/neg/0", "train/pos/0"], ["neg", "pos"]]
    assert test.columns == [["test/neg/1", "test/pos/1"], ["neg", "pos"]]
    assert read_tables("aclImdb/test", ["train"], Layout())[0].columns == test.columns


@pytest.fixture(params=["folder", "archive"])
def tree(request):
    def make(names):
        for name in names.split():
            Path("data", name).parent.mkdir(parents=True, exist_ok=True)
            Path("data", name).write_text(name)
        with tarfile.open("data.tar", "w") as archive:
            archive.add("data", "./data")
        source = "data" if request.param == "folder" else "data.tar"
        return read_tables(source, ["train", "test"], Layout())

    return make


def test_files_that_are_left_out_are_counted(tree):
    (found,) = tree("a/1.txt b/1.txt a/more/2.txt b/3.md b/.DS_Store .git/x/4.txt README.txt")
    assert found.columns[0] == ["a/1.txt", "b/1.txt"]
    assert found.notes[0].startswith("files left out: 2, ")


def test_train_and_test_folders_stay_apart_in_any_letter_case(tree):
    train, test = tree("Train/a/1.txt Train/b/1.txt TEST/a/1.txt dev/a/1.txt Train/urls.txt")
    assert (len(train.places), len(test.places)) == (2, 1)
    assert train.notes[0].startswith("files left out: 1, ")


def test_two_sets_of_labelled_folders_are_not_merged(tree):
    with pytest.raises(ValueError, match="several sets"):
        tree("old/a/1.txt old/b/1.txt new/a/1.txt new/b/1.txt")


def test_an_empty_name_is_not_the_current_folder():
    with pytest.raises(ValueError, match="is empty"):
        read_tables("", ["train"], Layout())
