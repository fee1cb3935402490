"""A Triton RMSNorm under `check` and `search`, right and with two planted faults.

    python examples/rms_norm.py

Without a GPU it runs in Triton's interpreter. It needs the `triton` package.
"""

import os

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
if DEVICE == "cpu":
    os.environ["TRITON_INTERPRET"] = "1"  # before Triton is imported

import triton  # noqa: E402
import triton.language as tl  # noqa: E402

from gradcheck import check, search  # noqa: E402

BLOCK, EPS = 128, 1e-6


@triton.jit
def forward_kernel(X, W, Y, RSTD, x_stride, width, EPS: tl.constexpr, BLOCK: tl.constexpr):
    """y = x * rstd * w, where rstd = 1 / sqrt(mean(x**2) + eps). One program takes one row."""
    row = tl.program_id(0)
    squares = tl.zeros([BLOCK], RSTD.dtype.element_ty)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = tl.load(X + row * x_stride + columns, columns < width, 0).to(squares.dtype)
        squares += x * x
    rstd = 1 / tl.sqrt(tl.sum(squares) / width + EPS)
    tl.store(RSTD + row, rstd)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = tl.load(X + row * x_stride + columns, columns < width, 0)
        w = tl.load(W + columns, columns < width, 0)
        tl.store(Y + row * width + columns, x * rstd * w, columns < width)


@triton.jit
def backward_kernel(DY, X, W, RSTD, DX, DW, dy_stride, x_stride, width, end, BLOCK: tl.constexpr):
    """dx = rstd * (dy * w - x * rstd**2 * mean(dy * w * x)), and this row's share of dw."""
    row = tl.program_id(0)
    rstd = tl.load(RSTD + row)
    products = tl.zeros([BLOCK], RSTD.dtype.element_ty)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        dy = tl.load(DY + row * dy_stride + columns, columns < width, 0).to(rstd.dtype)
        x = tl.load(X + row * x_stride + columns, columns < width, 0)
        products += dy * x * tl.load(W + columns, columns < width, 0)
    mean = tl.sum(products) / width
    for start in range(0, end, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        dy = tl.load(DY + row * dy_stride + columns, columns < width, 0).to(rstd.dtype)
        x = tl.load(X + row * x_stride + columns, columns < width, 0)
        w = tl.load(W + columns, columns < width, 0)
        tl.store(
            DX + row * width + columns, rstd * (dy * w - x * rstd * rstd * mean), columns < width
        )
        tl.store(DW + row * width + columns, dy * x * rstd, columns < width)


def with_unit_columns(matrix):
    """The kernels take any stride between rows, and none within a row."""
    return matrix if matrix.stride(1) == 1 else matrix.contiguous()


def rms_norm(fault=None):
    class RMSNorm(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight):
            x, weight = with_unit_columns(x), weight.contiguous()
            y = x.new_empty(x.shape)
            rstd = x.new_empty(len(x), dtype=torch.promote_types(x.dtype, torch.float32))
            forward_kernel[(len(x),)](x, weight, y, rstd, x.stride(0), x.shape[1], EPS, BLOCK)
            ctx.save_for_backward(x, weight, rstd)
            return y

        @staticmethod
        def backward(ctx, dy):
            (x, weight, rstd), dy = ctx.saved_tensors, with_unit_columns(dy)
            width = x.shape[1]
            dy_stride = width if fault == "stride" else dy.stride(0)
            end = max(width // BLOCK, 1) * BLOCK if fault == "tail" else width
            dx, dw = x.new_zeros(x.shape), rstd.new_zeros(x.shape)
            arguments = dy, x, weight, rstd, dx, dw, dy_stride, x.stride(0), width, end, BLOCK
            backward_kernel[(len(x),)](*arguments)
            return dx, dw.sum(0).to(weight.dtype)

    return RMSNorm


def twin(x, weight):
    return torch.nn.functional.rms_norm(x, weight.shape, weight, EPS)


def main():
    torch.manual_seed(0)
    x, weight = torch.randn(4, 100, device=DEVICE), torch.randn(100, device=DEVICE)
    right = check(rms_norm(), (x.half(), weight.half()), against=twin, raise_exception=False)
    stride = check(rms_norm("stride"), (x, weight), raise_exception=False)
    options = {"sizes": {"n": [2]}, "examples": 8, "device": DEVICE, "raise_exception": False}
    tail = search(rms_norm("tail"), ("n d", "d"), against=twin, **options)
    print(right, stride, tail, sep="\n\n")
    return [right.verdict, stride.verdict, tail.verdict] != ["pass", "fail", "fail"]


if __name__ == "__main__":
    raise SystemExit(main())
