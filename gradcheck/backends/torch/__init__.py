"""PyTorch: callables, `autograd.Function`s and `nn.Module`s, on any device."""

from gradcheck.backends.torch.autodiff import Autodiff
from gradcheck.backends.torch.state import State
from gradcheck.backends.torch.tensors import adopt, build, dressed, numbers, spec, store, vector

__all__ = ["Autodiff", "State", "adopt", "build", "dressed", "numbers", "spec", "store", "vector"]
