"""What a GPU does: TF32, Triton's products, and other random draws in each dtype."""

import pytest
import torch
import torch.nn.functional as F

from gradcheck import check
from tests.accelerator import DEVICE, needs_real_gpu

pytestmark = pytest.mark.cuda


def normal(*shapes, dtype=torch.float32):
    torch.manual_seed(0)
    return tuple(torch.randn(shape).to(DEVICE, dtype) for shape in shapes)


def off_by(x, factor):
    return x * factor + (x * (1 - factor)).detach()


def verdict(subject, inputs, **options):
    return check(subject, inputs, raise_exception=False, **options).verdict


def test_float32_is_held_to_its_own_digits_where_no_tf32_is_used():
    def layer(x, w):
        return (off_by(x, 1.001 if x.dtype is torch.float32 else 1) @ w).tanh()

    x, w = normal((64, 128), (128, 64))
    assert verdict(layer, (x, w / 11)) == "fail"


@pytest.mark.parametrize(("factor", "wanted"), [(1, "pass"), (1.02, "fail")])
def test_products_whose_factors_are_cut_to_ten_bits_are_no_fault(factor, wanted):
    def cut(x):
        if x.dtype is not torch.float32:
            return x
        return (x.cpu().contiguous().view(torch.int32) & -(2**13)).view(x.dtype).to(x.device)

    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(a, b)
            return cut(a) @ cut(b)

        @staticmethod
        def backward(ctx, dy):
            a, b = map(cut, ctx.saved_tensors)
            return cut(dy) @ b.T * (factor if dy.dtype is torch.float32 else 1), a.T @ cut(dy)

    inputs = normal((64, 64), (64, 64))
    assert verdict(Product, inputs) == verdict(Product, inputs, against=torch.matmul) == wanted


@needs_real_gpu
@pytest.mark.parametrize(("factor", "wanted"), [(1, "pass"), (1.02, "fail")])
def test_a_convolution_may_use_tf32(factor, wanted):
    def layer(x, w):
        return F.conv2d(off_by(x, factor if x.dtype is torch.float32 else 1), w, padding=1)

    assert verdict(layer, normal((8, 64, 32, 32), (64, 64, 3, 3))) == wanted


@needs_real_gpu
def test_tritons_truncating_product_is_no_fault():
    triton = pytest.importorskip("triton")
    globals()["tl"] = tl = triton.language

    @triton.jit
    def kernel(A, B, C, N: tl.constexpr):
        entries = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
        tl.store(C + entries, tl.dot(tl.load(A + entries), tl.load(B + entries)))

    def product(a, b):
        c = a.new_empty(a.shape)
        kernel[(1,)](a.contiguous(), b.contiguous(), c, len(a))
        return c

    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(a, b)
            return product(a, b)

        @staticmethod
        def backward(ctx, dy):
            a, b = ctx.saved_tensors
            return product(dy, b.T), product(a.T, dy)

    inputs = normal((64, 64), (64, 64))
    assert verdict(Product, inputs) == verdict(Product, inputs, against=torch.matmul) == "pass"
    assert verdict(lambda a, b: Product.apply(off_by(a, 1.02), b), inputs) == "fail"


def test_tf32_does_not_excuse_an_upstream_that_passes_through_float16():
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, dy):
            return dy.half().to(dy.dtype) * 2 if dy.dtype is torch.float32 else dy * 2

    assert verdict(Double, normal((64, 64))) == "fail"


def test_draws_that_depend_on_the_dtype_are_no_fault():
    def dropout(x):
        torch.rand(x.element_size())
        return x * (torch.rand(x.shape) > 0.02).to(x.device)

    inputs = normal((64, 64), dtype=torch.bfloat16)
    assert verdict(dropout, inputs) != "fail"
    assert verdict(dropout, inputs, against=dropout) == "pass"


@needs_real_gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_dropout_that_draws_otherwise_in_float64_is_no_fault(dtype):
    inputs = normal((16, 4, 64), dtype=dtype)
    layer = torch.nn.TransformerEncoderLayer(64, 4, 128).to(DEVICE, dtype)
    assert verdict(layer, inputs) != "fail"


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_fault_behind_dropout_fails(dtype):
    inputs = normal((64, 64), dtype=dtype)
    assert verdict(lambda x: F.dropout(off_by(x, -1), 0.1), inputs) == "fail"
