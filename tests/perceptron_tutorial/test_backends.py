import json
from pathlib import Path

import pytest

from reference import network
from tests.accelerator import DEVICES


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    "arguments",
    [
        "sample",
        "sample --recipe bag-of-words --epochs 2",
        "sample --vectors vectors.txt --learning-rate .1 --decay .9 --clip 1 --epochs 3",
        "sample --model mlp --epochs 3 --validation .2",
        "iris --classes versicolor virginica",
    ],
)
def test_both_backends_match_and_the_model_is_numpys(perceptron, vectors, arguments, device):
    train = ["train", *arguments.split(), "-o"]
    result = perceptron.json(*train, "both", "--backend", "both", "--device", device)
    assert result["comparison"]["verdict"] == "pass"
    perceptron(*train, "alone")
    assert Path("both").read_bytes() == Path("alone").read_bytes()


def test_a_wrong_gradient_fails_the_comparison_and_saves_nothing(perceptron, monkeypatch):
    right = network.linear_backward
    monkeypatch.setattr(network, "linear_backward", lambda dz, x: right(2 * dz, x))
    result = perceptron.run("train", "sample", "-o", "m", "--backend", "both", "--json")
    assert (result.status, json.loads(result.out)["comparison"]["verdict"]) == (1, "fail")
    assert not Path("m").exists()


@pytest.mark.parametrize("device", DEVICES)
def test_pytorch_alone_reaches_the_same_optimum(perceptron, device):
    ours = perceptron.json("train", "sample", "-o", "m")
    theirs = perceptron.json("train", "sample", "-o", "m", "--backend", "torch", "--device", device)
    # Each stops once a step gains less than 1e-4.
    assert theirs["history"][-1]["loss"] == pytest.approx(ours["history"][-1]["loss"], abs=2e-3)
    assert perceptron.json("evaluate", "m", "sample")["accuracy"] == theirs["accuracy"]
