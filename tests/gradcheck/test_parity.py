"""`parity`. Without a GPU, CI runs the tests marked `cuda` on a simulated device."""

import pytest
import torch
import torch.nn.functional as F

from gradcheck import Manual, parity
from tests.accelerator import DEVICE, needs_real_gpu

second_device = pytest.mark.cuda


def compare(subject, *inputs, **options):
    return parity(subject, inputs, devices=("cpu", DEVICE), raise_exception=False, **options)


def planted(change, where=lambda dy: not dy.is_cpu):
    """A tanh layer whose gradient for `w` is changed on one side."""

    class Layer(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, w):
            ctx.save_for_backward(x, w)
            return (x @ w).tanh()

        @staticmethod
        def backward(ctx, dy):
            x, w = ctx.saved_tensors
            dz = dy / (x @ w).cosh() ** 2
            return dz @ w.T, change(x.T @ dz) if where(dy) else x.T @ dz

    return Layer


def operands(dtype=torch.float32):
    generator = torch.Generator().manual_seed(0)
    return [
        (torch.randn(shape, generator=generator) / 4).to(dtype) for shape in ((32, 64), (64, 32))
    ]


def atomic_noise(gradient):
    unseeded = torch.Generator()
    unseeded.seed()
    return gradient * (
        1 + 3e-7 * torch.randn(gradient.shape, generator=unseeded).to(gradient.device)
    )


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
@second_device
def test_equal_sides_pass(dtype):
    report = compare(planted(lambda dw: dw), *operands(dtype))
    assert (report.verdict, report.checked) == ("pass", ("x", "w"))


@pytest.mark.parametrize(
    ("change", "kind"),
    [(lambda dw: 1.001 * dw, "scale"), (torch.neg, "sign"), (lambda dw: dw / 0, "non-finite")],
)
@second_device
def test_a_fault_is_laid_on_the_side_that_has_it(change, kind):
    (finding,) = compare(planted(change), *operands()).findings
    assert (finding.input, finding.kind) == ("w", kind)
    assert finding.summary.startswith(f"on {DEVICE}")


@second_device
def test_the_cpu_can_be_the_side_that_is_off():
    subject = planted(lambda dw: 1.01 * dw, lambda dy: dy.dtype == torch.float32 and dy.is_cpu)
    (finding,) = compare(subject, *operands()).findings
    assert finding.summary.startswith("on cpu")


@second_device
def test_a_different_output_is_a_forward_finding():
    (finding,) = compare(lambda x, w: x @ w + 0.01 * (not x.is_cpu), *operands()).findings
    assert finding.kind == "forward"


@second_device
def test_atomic_noise_is_a_note_and_no_fault():
    report = compare(planted(atomic_noise), *operands())
    assert report.verdict == "pass"
    assert "two runs differ" in report.notes[0]


@second_device
def test_reduced_products_are_told_from_faults_and_the_setting_is_restored():
    def layer(x, w):
        reduced = not x.is_cpu and torch.backends.mkldnn.conv.fp32_precision == "tf32"
        return x @ (w + (w.half().to(w.dtype) - w).detach() * reduced)

    torch.backends.mkldnn.conv.fp32_precision = "tf32"
    try:
        report = compare(layer, *operands())
        assert torch.backends.mkldnn.conv.fp32_precision == "tf32"
    finally:
        torch.backends.mkldnn.conv.fp32_precision = "none"
    assert report.verdict == "pass"
    assert any("TF32" in note for note in report.notes)


@second_device
def test_other_random_numbers_are_inconclusive():
    def dropout(x):
        torch.rand(3 * (not x.is_cpu))  # another device has another stream
        return F.dropout(x)

    report = compare(dropout, operands()[0])
    assert report.verdict == "inconclusive"
    assert ".eval()" in report.next_step


def test_a_missing_device_is_inconclusive():
    report = parity(torch.matmul, operands(), devices=("cpu", "cuda:99"), raise_exception=False)
    assert report.verdict == "inconclusive"
    assert "cuda:99 is not available" in report.summary


@pytest.mark.parametrize("names", [("cpu",), ("cpu", "cpu"), ("cpu", "cpu:0")])
def test_one_device_is_inconclusive(names):
    module = torch.nn.Sequential(torch.nn.Linear(64, 3), torch.nn.BatchNorm1d(3))
    report = parity(module, operands()[:1], devices=names, raise_exception=False)
    assert report.verdict == "inconclusive"
    assert module[1].num_batches_tracked == 0


@pytest.mark.parametrize(("names", "error"), [("cuda", TypeError), (("cpu", "gpu"), ValueError)])
def test_bad_devices_are_an_error(names, error):
    with pytest.raises(error, match="devices"):
        parity(torch.sin, operands()[:1], devices=names)


def test_numpy_code_is_refused():
    with pytest.raises(TypeError, match="torch code"):
        parity(Manual(abs, abs), operands()[:1])


@second_device
def test_a_network_agrees_and_stays_where_it_was():
    nn = torch.nn
    network = nn.Sequential(nn.Linear(64, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 3))
    assert compare(network, operands()[0])
    assert all(p.is_cpu and p.grad is None for p in network.parameters())


@second_device
def test_lengths_that_must_be_on_the_host_are_left_there():
    def packed(x, lengths, ids):
        if not lengths.is_cpu:
            raise RuntimeError("lengths must be on the host")
        return x[: int(lengths.max())].index_select(1, ids)

    assert compare(packed, operands()[0], torch.tensor([5, 3]), torch.tensor([1, 1, 2]))


@second_device
@pytest.mark.parametrize("factor", [1, 2])
def test_a_kernel_without_a_cpu_version_is_held_against_its_twin(factor):
    def kernel(x, w):
        assert not x.is_cpu
        return planted(lambda dw: factor * dw).apply(x, w)

    report = compare(kernel, *operands(), against=lambda x, w: (x @ w).tanh())
    assert report.verdict == ("pass" if factor == 1 else "fail")


def test_a_setting_that_follows_the_general_one_still_does_afterwards():
    backends = torch.backends
    before = backends.fp32_precision, backends.cudnn.conv.fp32_precision
    backends.fp32_precision = "tf32"
    try:
        parity(torch.matmul, operands(), devices=("cpu",), raise_exception=False)
        assert backends.fp32_precision == backends.mkldnn.matmul.fp32_precision == "tf32"
    finally:
        backends.fp32_precision = before[0]
    assert backends.mkldnn.matmul.fp32_precision == "none"
    assert backends.cudnn.conv.fp32_precision == before[1]


def test_a_compiled_module_and_a_sparse_input_are_taken():
    compiled = torch.compile(torch.nn.Linear(64, 3), backend="eager")
    report = parity(compiled, operands()[:1], devices=("cpu",), raise_exception=False)
    assert {"weight", "bias"} <= set(report.checked)
    x, w = operands()
    report = parity(torch.sparse.mm, (x.to_sparse(), w), devices=("cpu",), raise_exception=False)
    assert len(report.checked) == 2


@needs_real_gpu
@pytest.mark.cuda
def test_cudnn_agrees_on_a_real_gpu_and_its_setting_is_restored():
    nn = torch.nn
    network = nn.Sequential(nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.GELU(), nn.Conv2d(32, 8, 3))
    before = torch.backends.cudnn.conv.fp32_precision
    assert parity(network, (torch.randn(4, 3, 12, 12),))
    assert torch.backends.cudnn.conv.fp32_precision == before


@needs_real_gpu
@pytest.mark.cuda
def test_atomic_adds_and_sparse_tensors_pass_on_a_real_gpu():
    assert parity(torch.index_select, (torch.randn(4, 8), 0, torch.randint(4, (5000,))))
    x, w = operands()
    assert parity(torch.sparse.mm, (x.to_sparse(), w))
