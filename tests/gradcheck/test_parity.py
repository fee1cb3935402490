"""`parity`. Its logic is tested on the CPU, where a stand-in plays the second device."""

import copy

import pytest
import torch
import torch.nn.functional as F

from gradcheck import Manual, devices, parity

ON_SECOND = [False]


@pytest.fixture
def second_device(monkeypatch):
    """Make "xpu" the CPU again, with ON_SECOND set while code runs there."""

    def place(subject, device):
        placed = copy.copy(subject)
        function = getattr(subject, "unplaced", subject.function)

        def run(*inputs):
            ON_SECOND[0] = device.type == "xpu"
            return function(*inputs)

        placed.function, placed.unplaced = run, function
        return placed

    monkeypatch.setattr(devices, "_place", place)
    monkeypatch.setattr(devices, "_missing", lambda device: "")
    monkeypatch.setattr(devices, "_wake", lambda device: None)


def compare(subject, *inputs):
    return parity(subject, inputs, devices=("cpu", "xpu"), raise_exception=False)


def planted(change, where=lambda dy: ON_SECOND[0]):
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
    return gradient * (1 + 3e-7 * torch.randn(gradient.shape, generator=unseeded))


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_equal_sides_pass(second_device, dtype):
    report = compare(planted(lambda dw: dw), *operands(dtype))
    assert (report.verdict, report.checked) == ("pass", ("x", "w"))


@pytest.mark.parametrize(
    ("change", "kind"),
    [(lambda dw: 1.001 * dw, "scale"), (torch.neg, "sign"), (lambda dw: dw / 0, "non-finite")],
)
def test_a_fault_is_laid_on_the_side_that_has_it(second_device, change, kind):
    (finding,) = compare(planted(change), *operands()).findings
    assert (finding.input, finding.kind) == ("w", kind)
    assert finding.summary.startswith("on xpu")


def test_the_cpu_can_be_the_side_that_is_off(second_device):
    subject = planted(
        lambda dw: 1.01 * dw, lambda dy: dy.dtype == torch.float32 and not ON_SECOND[0]
    )
    (finding,) = compare(subject, *operands()).findings
    assert finding.summary.startswith("on cpu")


def test_a_different_output_is_a_forward_finding(second_device):
    (finding,) = compare(lambda x, w: x @ w + 0.01 * ON_SECOND[0], *operands()).findings
    assert finding.kind == "forward"


def test_atomic_noise_is_a_note_and_no_fault(second_device):
    report = compare(planted(atomic_noise), *operands())
    assert report.verdict == "pass"
    assert "two runs differ" in report.notes[0]


def test_reduced_products_are_told_from_faults_and_the_setting_is_restored(second_device):
    def layer(x, w):
        reduced = ON_SECOND[0] and torch.backends.mkldnn.conv.fp32_precision == "tf32"
        return x @ (w + (w.half().to(w.dtype) - w).detach() * reduced)

    torch.backends.mkldnn.conv.fp32_precision = "tf32"
    try:
        report = compare(layer, *operands())
        assert torch.backends.mkldnn.conv.fp32_precision == "tf32"
    finally:
        torch.backends.mkldnn.conv.fp32_precision = "none"
    assert report.verdict == "pass"
    assert "on xpu, TF32" in report.notes[0]


def test_other_random_numbers_are_inconclusive(second_device):
    def dropout(x):
        torch.rand(3 * ON_SECOND[0])  # another device has another stream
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


@pytest.mark.cuda
def test_a_network_agrees_on_a_real_gpu_and_stays_where_it_was():
    nn = torch.nn
    network = nn.Sequential(nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.GELU(), nn.Conv2d(32, 8, 3))
    before = torch.backends.cudnn.conv.fp32_precision
    assert parity(network, (torch.randn(4, 3, 12, 12),))
    assert torch.backends.cudnn.conv.fp32_precision == before
    assert all(p.is_cpu and p.grad is None for p in network.parameters())


@pytest.mark.cuda
def test_atomic_adds_pass_on_a_real_gpu():
    assert parity(
        lambda table, ids: table.index_select(0, ids),
        (torch.randn(4, 8), torch.randint(4, (5000,))),
    )


@pytest.mark.cuda
def test_a_fault_on_a_real_gpu_is_laid_on_it():
    report = parity(
        planted(lambda dw: 2 * dw, lambda dy: dy.is_cuda), operands(), raise_exception=False
    )
    assert [finding.summary[:7] for finding in report.findings] == ["on cuda"]
