"""Backward passes that are right in one plain call, and wrong as training uses them."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from benchmarks.planted.case import normal, operation
from gradcheck import Manual, check, search


def function(**methods):
    body = {name: staticmethod(method) for name, method in methods.items()}
    return type("Op", (torch.autograd.Function,), body).apply


def reads_flags(wrong):
    def backward(ctx, dy):
        needs = ctx.needs_input_grad
        return dy, 2 * dy if needs[1] else None, 3 * dy if needs[1 if wrong else 2] else None

    return function(forward=lambda ctx, a, b, c: a + 2 * b + 3 * c, backward=backward)


def keeps_state(wrong):
    shared = {}

    def forward(ctx, x):
        ctx.state = shared if wrong else {}
        ctx.state["slope"] = x.cos()
        return x.sin()

    return function(forward=forward, backward=lambda ctx, dy: dy * ctx.state["slope"])


def spends_its_buffer(wrong):
    def forward(ctx, x):
        ctx.slope = x.cos()
        return x.sin()

    def backward(ctx, dy):
        return (ctx.slope if wrong else ctx.slope.clone()).mul_(dy) + 0

    return function(forward=forward, backward=backward)


def asks_for_none(wrong):
    def forward(ctx, x):
        ctx.set_materialize_grads(False)
        return x + 1, 2 * x

    def backward(ctx, da, db):
        given = [k * d for k, d in ((1, da), (2, db)) if wrong or d is not None]
        return sum(given) if given else None

    return function(forward=forward, backward=backward)


def changes_upstream(change):
    return lambda wrong: operation(lambda x: 2 * x, lambda dy, x: 2 * (change(dy) if wrong else dy))


def flat_if(condition):
    return lambda t: t.as_strided(t.shape, t.contiguous().stride()) if condition(t) else t


def misreads_input(condition):
    read = flat_if(condition)
    return lambda wrong: operation(
        lambda x: x.sin(), lambda dy, x: dy * (read(x) if wrong else x).cos()
    )


def has_jvp(wrong):
    return function(
        forward=lambda ctx, x: 2 * x,
        backward=lambda ctx, dy: 2 * dy,
        jvp=lambda ctx, dx: (2 + wrong) * dx,
    )


def has_vmap(wrong):
    op = function(
        forward=lambda x: x.cumsum(0),
        backward=lambda ctx, dy: dy.flip(0).cumsum(0).flip(0),
        setup_context=lambda ctx, inputs, output: None,
        vmap=lambda info, dims, x: (x.movedim(dims[0], 0).cumsum(0 if wrong else 1), 0),
    )
    return op


def channels_last(t):
    return t.is_contiguous(memory_format=torch.channels_last)


MATRIX, IMAGES = [(4, 6)], [(2, 3, 4, 5)]
USES = {
    "`b` are frozen": (reads_flags, [(4,)] * 3),
    "another forward pass": (keeps_state, MATRIX),
    "a second time": (spends_its_buffer, MATRIX),
    "one of its outputs is not used": (asks_for_none, MATRIX),
    "loss-scaled": (changes_upstream(lambda dy: dy.clamp(-1e3, 1e3)), MATRIX),
    "is tiny": (changes_upstream(lambda dy: dy * (dy.abs() > 1e-6)), MATRIX),
    "rows of the upstream are zero": (changes_upstream(lambda dy: dy * dy / dy), MATRIX),
    "upstream is a slice": (changes_upstream(flat_if(lambda t: t.stride(0) > 6)), MATRIX),
    "stride 0": (changes_upstream(flat_if(lambda t: not t.stride(1))), MATRIX),
    "upstream is channels-last": (changes_upstream(flat_if(channels_last)), IMAGES),
    "input is channels-last": (misreads_input(channels_last), IMAGES),
    "input is expanded": (misreads_input(lambda t: not t.stride(0)), MATRIX),
    "forward mode": (has_jvp, MATRIX),
    "vmapped": (has_vmap, MATRIX),
}


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
@pytest.mark.parametrize("use", USES)
def test_a_finding_names_the_use_a_cause_and_a_line_that_shows_it(use, dtype):
    make, shapes = USES[use]
    inputs = normal(*shapes, dtype=dtype)(0)
    assert "frozen inputs" in check(make(False), inputs).uses or len(inputs) == 1

    (finding,) = check(make(True), inputs, raise_exception=False).findings
    assert finding.summary.startswith("right, unless")
    assert use in finding.summary
    assert finding.cause and finding.reproduce


@pytest.mark.parametrize("adds", [True, False])
def test_a_layer_that_sets_its_grad_must_add_to_it(adds):
    class Shift(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.b = torch.nn.Parameter(torch.arange(3.0))

        def forward(self, x):
            b = self.b

            def backward(dy, x):
                b.grad = dy.sum(0) + (b.grad if adds and b.grad is not None else 0)
                return dy

            return operation(lambda x: x + b.detach(), backward)(x)

    report = check(Shift(), normal((4, 3), dtype=torch.float32)(0), raise_exception=False)
    assert report.verdict == ("pass" if adds else "fail")


def test_a_use_that_is_loudly_refused_is_listed_and_not_claimed():
    def contiguous_only(x):
        assert x.is_contiguous()
        return x.sin()

    report = check(operation(contiguous_only, lambda dy, x: dy * x.cos()), normal((4, 6))(0))
    assert "AssertionError" in report.unchecked["when an input is transposed"]


def test_float16_code_is_not_given_an_upstream_that_it_cannot_hold():
    assert check(torch.sin, normal((4, 6), dtype=torch.float16)(0))
    assert check(lambda x: x.half().sin().float(), normal((4, 6), dtype=torch.float32)(0))


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc])
@pytest.mark.parametrize("factor", [1, 2])
@pytest.mark.filterwarnings("ignore:Sparse")
def test_a_sparse_input_is_judged_on_its_stored_entries(layout, factor):
    a, x = normal((3, 4), (4, 2))(0)
    a = (a.detach() * (a > 0)).to_sparse(layout=layout).requires_grad_()

    def backward(dy, a, x):
        full = factor * dy @ x.T
        return (full * (a.to_dense() != 0)).to_sparse(layout=layout), a.to_dense().T @ dy

    report = check(
        operation(lambda a, x: a.to_dense() @ x, backward), (a, x), raise_exception=False
    )
    assert [finding.input for finding in report.findings] == ["a"] * (factor != 1)
    assert report.checked == ("a", "x")


def test_no_layout_makes_a_careless_kernel_leave_its_memory():
    room = []

    def careless(x, ids):
        y = torch.empty(x.shape, dtype=x.dtype)
        needed = 1 + sum(stride * (n - 1) for stride, n in zip(x.stride(), x.shape, strict=True))
        room.append(y.untyped_storage().nbytes() >= needed * y.element_size())
        room.append(set(ids.as_strided(ids.shape, (1,)).tolist()) <= {1, 2, 3})
        return y.copy_(x)

    check(
        operation(careless, lambda dy, x, ids: dy), (*normal((40, 3))(0), torch.tensor([1, 2, 3]))
    )
    assert all(room)


def test_an_op_that_communicates_is_not_judged_and_does_not_wait(tmp_path):
    script = f"""
import torch, torch.distributed as dist, gradcheck
dist.init_process_group("gloo", init_method="file://{tmp_path}/store", rank=0, world_size=1)
class Sum(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()
    @staticmethod
    def backward(ctx, dy):
        dist.all_reduce(dy := dy.clone())
        return dy
x = torch.randn(3, requires_grad=True)
assert "communicates" in gradcheck.check(Sum, (x,), raise_exception=False).summary
assert gradcheck.check(torch.sin, (x,))
with gradcheck.watch(raise_exception=False) as watched:
    Sum.apply(x)
assert "not judged" in str(watched)
"""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=100
    )
    assert done.returncode == 0, done.stderr


def in_blocks(block):
    def backward(dy, x):
        return np.concatenate(
            [np.cumsum(dy[::-1][i : i + block]) for i in range(0, len(x), block)]
        )[::-1]

    return Manual(np.cumsum, backward)


@pytest.mark.parametrize("block", [64, 2048])
def test_a_search_reaches_past_a_block_and_shrinks_to_just_beyond_it(block):
    report = search(in_blocks(block), ("n",), raise_exception=False)
    assert report.figures["inputs"][0].shape == (block + 1,)
    with pytest.raises(AssertionError, match="is wrong"):
        exec(report.replay, {"subject": in_blocks(block), "report": report})


def test_a_search_states_the_sizes_that_it_covered_and_keeps_to_those_given():
    report = search(in_blocks(4096), ("n",))
    assert {8, 16, 64, 127, 128, 129, 2049} <= set(report.figures["sizes"]["n"])
    assert "`n` 1 to 2,049" in report.summary
    given = search(torch.matmul, ("n h*d", "h*d"), sizes={"n": [0, 5], "h": 3}, examples=12)
    assert (given.figures["sizes"]["n"], given.figures["sizes"]["h"]) == ([0, 5], [3])


@pytest.mark.parametrize("sizes", [{"m": [1]}, {"n": []}, {"n": [-1]}, [3]])
def test_bad_sizes_are_an_error(sizes):
    with pytest.raises((TypeError, ValueError), match="sizes"):
        search(torch.sin, ("n",), sizes=sizes)


def test_a_search_draws_parameters_and_its_replay_sets_them():
    class Positive(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.w = torch.nn.Parameter(torch.tensor([0.5, 1.5]))

        def forward(self, x):
            return operation(torch.mul, lambda dy, x, w: (dy * w.abs(), dy * x))(x, self.w)

    report = search(Positive(), ("2",), raise_exception=False)
    with pytest.raises(AssertionError, match="is wrong"):
        exec(report.replay, {"subject": Positive()})


def test_a_kernel_of_one_dtype_is_told_which_to_ask_for():
    kernel = operation(lambda x: 2 * x, lambda dy, x: 2 * dy, torch.float32)
    report = search(kernel, ("n",), raise_exception=False)
    assert (report.verdict, report.next_step) == ("inconclusive", "pass dtype=torch.float32")
    assert search(kernel, ("n",), dtype=torch.float32, examples=10)
