import json
from typing import NamedTuple

import pytest

from perceptron_tutorial.cli import main


class Result(NamedTuple):
    status: int
    out: str
    err: str


class Command:
    """The `perceptron` command, run in this process."""

    def __init__(self, capsys):
        self.capsys = capsys

    def run(self, *arguments):
        status = main([str(argument) for argument in arguments])
        return Result(status, *self.capsys.readouterr())

    def __call__(self, *arguments):
        result = self.run(*arguments)
        assert result.status == 0, result.err
        return result

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json").out)

    def error(self, *arguments):
        result = self.run(*arguments)
        assert (result.status, result.out) == (2, "")
        return result.err.splitlines()[-1]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PERCEPTRON_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def perceptron(capsys):
    return Command(capsys)


@pytest.fixture
def vectors(tmp_path):
    """Vectors whose first dimension is sentiment, for some words of the sample."""
    good = "great wonderful excellent loved love best superb brilliant perfect beautiful delicious"
    bad = "terrible awful worst boring dull poor bad waste useless hated weak broken not"
    groups = [(good, 1), (bad, -1), ("the and a is it i . , film was of", 0)]
    lines = [f"{w} {x} {len(w) / 10} {ord(w[0]) % 3}" for words, x in groups for w in words.split()]
    (tmp_path / "vectors.txt").write_text("\n".join(lines))
    return tmp_path / "vectors.txt"
