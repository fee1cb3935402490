"""`snapshot`, `rename=` and `sync=True`: getting a real loop's values to the comparison."""

import numpy as np
import pytest
import torch

from gradcheck import compare_training, snapshot
from tests.training.loops import mlp
from tests.training.runs import first_finding, train, train_torch

W = np.arange(1.0, 7).reshape(2, 3) / 7


def test_a_snapshot_holds_copies_of_parameters_buffers_and_gradients():
    net = mlp()
    net[0].bias.requires_grad_(False)
    loss = net(torch.ones(2, 12).cumsum(0)).sum()
    loss.backward()
    step, weight = snapshot(net, loss=loss), net[0].weight.detach().clone()
    net[0].weight.data.zero_()

    assert torch.equal(step["0.weight"], weight)
    assert torch.equal(step["6.bias.grad"], net[6].bias.grad)
    assert {"loss", "0.bias", "1.running_var"} <= step.keys()
    assert "0.bias.grad" not in step
    assert not any(value.requires_grad for value in step.values())


def test_a_snapshot_of_a_tree_names_its_gradients_as_a_modules_are():
    step = snapshot({"fc": {"W": W}}, grads={"fc": {"W": -W}}, loss=0.5)
    assert list(step) == ["loss", "fc.W.grad", "fc.W"]
    with pytest.raises(ValueError, match="already has `W`"):
        snapshot({"W": W}, W=W)
    with pytest.raises(TypeError, match="module or a tree"):
        snapshot(W)


def test_a_list_of_live_tensors_is_told_that_they_alias():
    assert "alias" in first_finding(list(train_torch()), train_torch()).cause
    report = compare_training(list(train(gradients=False)), list(train(gradients=False)))
    assert report.checked == ("loss",)
    assert "same array" in report.unchecked["W0"]


def test_a_constant_mask_of_infinities_is_no_overflow_until_it_changes():
    def run(last):
        return ({"mask": [1.0, value]} for value in (-np.inf, -np.inf, last))

    assert compare_training(run(-np.inf), run(-np.inf))
    assert first_finding(run(-np.inf), run(np.inf)).step == 2


@pytest.mark.parametrize(
    "rename",
    [
        {"W": "fc.weight.T"},
        {"fc.weight": "W.T"},
        {"W": "fc.weight"},
        {"W": ("fc.weight", (1, 0))},
        lambda name: name.replace("W", "fc.weight"),
    ],
)
def test_rename_maps_a_name_with_its_gradient_and_transposes(rename):
    run, other = [{"W": W, "W.grad": 2 * W}], [{"fc.weight": W.T, "fc.weight.grad": 2 * W.T}]
    assert compare_training(run, other, rename=rename).checked == ("W", "W.grad")
    other[0]["fc.weight.grad"] = 3 * W.T
    assert first_finding(run, other, rename=rename).input == "W.grad"


def test_a_square_matrix_is_transposed_only_when_asked():
    run, other = [{"W": W[:, :2]}], [{"W": W[:, :2].T}]
    assert "rename={'W': 'W.T'}" in first_finding(run, other).cause
    assert compare_training(run, other, rename={"W": "W.T"})


def test_what_rename_leaves_out_is_listed():
    report = compare_training([{"W": W}], [{"W": W, "count": 1}], rename={"count": None})
    assert report.unchecked == {"count": "left out by `rename`"}


def test_the_prefixes_of_wrappers_need_no_renaming():
    assert compare_training([{"grads/0.bias": W}], [{"grads/module._orig_mod.0.bias": W}])
    with pytest.raises(ValueError, match=r"only other has `submodule\.W`"):
        compare_training([{"W": W}], [{"submodule.W": W}])


@pytest.mark.parametrize(
    ("other", "rename", "error", "message"),
    [
        ({"c": W}, {"a": "c", "b": "c"}, ValueError, "only run has `b`"),
        ({"a": W, "b": W}, {"a": 3}, ValueError, "gives 3 for `a`"),
        ({"a": W, "b": W}, {"a": ("a", (2, 0, 1))}, ValueError, "orders 3 axes"),
        ({"a": W, "b": W}, "a", TypeError, "mapping or a function"),
        ({"a.b": W, "a": {"b": W}}, None, ValueError, "two values named `a.b`"),
    ],
)
def test_names_that_cannot_be_matched_are_an_error(other, rename, error, message):
    with pytest.raises(error, match=message):
        compare_training([{"a": W, "b": W}], [other], rename=rename)


def test_sync_writes_through_a_snapshot_and_a_transpose():
    def run(weights):
        for _ in range(5):
            weights *= weights.dtype.type(0.9)
            yield snapshot({"W": weights})

    ours, theirs = W.astype(np.float32), W.T.copy()
    report = compare_training(run(ours), run(theirs), sync=True, rename={"W": "W.T"})
    assert np.array_equal(ours, theirs.T)
    assert not report.notes


def test_sync_into_copies_raises_no_alarm_and_says_that_it_had_no_effect():
    copies = ({name: value.copy() for name, value in step.items()} for step in train())
    assert "no effect" in compare_training(train(np.float32), copies, sync=True).notes[0]


@pytest.mark.parametrize("other", [[{"x": 0.5}], "run.gradcheck", iter([{"x": 0.5}])])
def test_sync_refuses_a_run_that_it_cannot_write_into(other):
    with pytest.raises(ValueError, match="sync=True"):
        compare_training([{"x": 0.5}], other, sync=True)
