"""Torch callables and `autograd.Function` classes: their inputs, outputs and twins."""

import pytest
import torch
from torch.autograd.function import once_differentiable

from benchmarks.planted import CASES
from benchmarks.planted.case import normal, operation
from gradcheck import check
from tests.accelerator import DEVICE, needs_real_gpu

A, B = (value.detach() for value in normal((3, 4), (3, 4))(0))
wrong_in_b = operation(lambda a, b: a * b, lambda dy, a, b: (dy * b, -dy * a))


def judge(subject, inputs, **options):
    return check(subject, inputs, raise_exception=False, **options)


def kinds(report):
    return {finding.input: finding.kind for finding in report.findings}


class Largest(torch.autograd.Function):
    @staticmethod
    def forward(x, dim):
        values, places = x.max(dim, keepdim=True)
        return values, places, x.mean()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.shape, ctx.dim, ctx.places = inputs[0].shape, inputs[1], output[1]
        ctx.mark_non_differentiable(output[2])

    @staticmethod
    @once_differentiable
    def backward(ctx, dy, *_):
        return dy.new_zeros(ctx.shape).scatter(ctx.dim, ctx.places, dy), None


class Exp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x.exp())
        return x.exp()

    @staticmethod
    def backward(ctx, dy):
        return dy * ctx.saved_tensors[0]


def test_integer_and_non_differentiable_outputs_are_skipped_and_listed():
    report = check(Largest, (A, 1))
    assert report.checked == ("x",)
    assert {"output.1", "output.2"} <= set(report.unchecked)


@pytest.mark.parametrize("subject", [Exp, Exp.apply], ids=["class", "apply"])
def test_a_function_is_named_after_its_class_and_its_inputs_after_its_forward(subject):
    report = check(subject, (A,))
    assert (report.subject, report.checked) == ("Exp", ("x",))


def test_a_saved_intermediate_is_right_once_and_wrong_twice():
    report = judge(Exp, (A,), order=2)
    assert list(kinds(report)) == ["x"]
    assert "second order" in report.findings[0].summary


def test_once_differentiable_does_not_pass_at_second_order():
    assert not judge(lambda x: Largest.apply(x, 1)[0] ** 2, (A,), order=2)


def test_a_linear_function_passes_at_second_order():
    assert check(lambda x: 3 * x, (A,), order=2)


def test_by_default_every_float_is_checked_unless_some_require_grad():
    assert kinds(judge(wrong_in_b, (A, B))) == {"b": "sign"}

    report = check(wrong_in_b, (A.clone().requires_grad_(), B))
    assert report.checked == ("a",)
    assert "b" in report.unchecked


def test_wrt_overrides_requires_grad():
    assert kinds(judge(wrong_in_b, (A.clone().requires_grad_(), B), wrt=[1])) == {"b": "sign"}


def test_none_from_a_torch_backward_means_zero():
    forgets_b = operation(lambda a, b: a * b, lambda dy, a, b: (dy * b, None))
    assert kinds(judge(forgets_b, (A, B))) == {"b": "zero"}


def test_a_detached_output_is_listed_and_alone_never_passes():
    assert not judge(lambda x: x.detach().sin(), (A,))
    partly = judge(lambda x: (x.sin(), x.detach().cos()), (A,))
    assert "detached" in partly.unchecked["output.1"]


def test_nested_inputs_and_outputs_keep_their_structure():
    def subject(pair, options):
        return {"y": wrong_in_b(*pair) * options["gain"], "extra": None, "mode": options["mode"]}

    report = judge(subject, {"pair": [A, B], "options": {"gain": 2.0, "mode": "train"}})
    assert kinds(report) == {"pair.1": "sign"}


@pytest.mark.parametrize(
    "x",
    [A.T, A[:, ::2], A[:1].expand(3, 4), A[0, 0], A.clone().requires_grad_() * 2],
    ids=["transposed", "strided", "expanded", "scalar", "non-leaf"],
)
def test_any_view_is_a_valid_input(x):
    assert check(torch.sin, (x,))
    assert judge(operation(lambda x: x.sin(), lambda dy, x: -dy * x.cos()), (x,)).verdict == "fail"


def test_a_tensor_given_twice_is_also_judged_as_two_inputs():
    assert kinds(judge(wrong_in_b, (A, A))) == {"b": "sign"}


def test_inputs_of_mixed_dtypes_are_judged():
    assert check(lambda a, b: a * b, (A.half(), B.float()))
    assert kinds(judge(wrong_in_b, (A.half(), B.float()))) == {"b": "sign"}


def test_a_float32_constant_in_a_closure_does_not_stop_the_check():
    weight = B.float()
    assert check(lambda x: (x @ weight.T).tanh(), (A.float(),))


def test_an_output_that_is_nan_everywhere_never_passes():
    assert not judge(torch.log, (-A.abs(),))


def test_a_step_function_with_a_zero_gradient_passes():
    assert check(operation(lambda x: x.round(), lambda dy, x: 0 * dy), (A,))


def test_a_twin_with_a_wrong_gradient_does_not_convict_the_subject():
    report = judge(lambda a, b: a * b, (A, B), against=wrong_in_b)
    assert not report.findings
    assert "twin" in str(report)


def test_a_twin_that_shares_the_fault_does_not_acquit_the_subject():
    assert kinds(judge(wrong_in_b, (A, B), against=wrong_in_b)) == {"b": "sign"}


def test_a_twin_of_another_shape_is_a_fault_in_the_forward():
    report = judge(lambda x: x.sum(0), (A,), against=lambda x: x.sum(0, keepdim=True))
    assert set(kinds(report).values()) in ({"forward"}, {"shape"})


@pytest.mark.cuda
@pytest.mark.parametrize(
    "name",
    ["linear", "float16-only softmax", "one wrong weight", "last row never written"],
)
def test_the_verdict_on_a_gpu_is_that_on_the_cpu(name):
    (case,) = (case for case in CASES if case.name == name)
    inputs = tuple(value.detach().to(DEVICE) for value in case.inputs(0))

    def on_gpu(*values):
        assert not any(value.is_cpu for value in values)
        return case.subject(*values)

    assert judge(on_gpu, inputs).verdict == ("fail" if case.fault else "pass")


@pytest.mark.cuda
def test_a_float32_convolution_passes_on_a_gpu():
    x, weight = (v.detach().float().to(DEVICE) for v in normal((2, 16, 8, 8), (16, 16, 3, 3))(0))
    assert check(lambda x, weight: torch.conv2d(x, weight), (x, weight))


@needs_real_gpu
@pytest.mark.cuda
def test_dropout_on_a_gpu_is_checkable_and_leaves_its_generator_alone():
    before = torch.cuda.get_rng_state()
    assert check(torch.nn.Dropout(), (A.to(DEVICE),))
    assert torch.equal(torch.cuda.get_rng_state(), before)


@pytest.mark.parametrize(
    ("subject", "x"),
    [
        (lambda x: x.double().mul_(2).sin(), torch.tensor([0.3, -1.2])),
        (lambda x: x.float().mul_(2).sin(), torch.tensor([0.3, -1.2]).double()),
        (lambda x: x.T.contiguous().mul_(2).sin(), A.detach()),
        (lambda x: x.clamp_(max=1) if (x > 1).any() else x * 1, torch.tensor([1, 0.3]).double()),
    ],
    ids=["in float64", "in float32", "on strided inputs", "on nearby values"],
)
def test_code_that_works_in_place_only_on_some_calls_passes(subject, x):
    report = check(subject, (x,))
    assert not any("refuses" in note or "float64" in note for note in report.notes)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=["float16", "bfloat16"])
def test_noise_that_is_drawn_in_the_inputs_dtype_passes(dtype):
    def sample(x):
        return (x / 2).exp() * torch.randn_like(x)

    for seed in range(3):
        report = check(sample, normal((8, 9), dtype=dtype)(seed), raise_exception=False)
        assert not report.findings, report


def test_a_float32_matrix_that_is_symmetric_but_for_rounding_is_kept_symmetric():
    matrix = torch.tensor([[2.0, 0.3], [0.3 + 3e-8, 1.0]])
    assert matrix[0, 1] != matrix[1, 0]
    assert "symmetric" in check(torch.linalg.cholesky, (matrix,)).notes[0]


def test_a_mask_of_the_least_float32_passes():
    mask = torch.full((4, 4), torch.finfo().min).triu(1)
    (scores,) = normal((4, 4), dtype=torch.float32)(0)
    assert check(lambda s, m: (s + m).softmax(-1), (scores.detach(), mask))


def test_annotations_may_name_what_only_a_type_checker_imports():
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Context, given: Tensor) -> Tensor:  # noqa: F821
            return given * 2

        @staticmethod
        def backward(ctx, dy):
            return dy * 2

    def double(given: Tensor) -> Tensor:  # noqa: F821
        return given * 2

    for subject in Double, double:
        assert check(subject, (torch.randn(3),)).checked == ("given",)
