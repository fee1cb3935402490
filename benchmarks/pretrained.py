"""distilgpt2 with one faulty activation: `python -m benchmarks.pretrained` must name its layer.

It needs the `transformers` package, and downloads the model from Hugging Face on first use.
"""

import torch
import transformers

from gradcheck import check

NAME, LAYER = "distilbert/distilgpt2", "transformer.h.3.mlp.act"


class Gelu(torch.autograd.Function):
    """Its backward pass lacks the term that comes from the gate."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return torch.nn.functional.gelu(x, approximate="tanh")

    @staticmethod
    def backward(ctx, dy):
        return dy * torch.special.ndtr(ctx.saved_tensors[0])


class Activation(torch.nn.Module):
    def forward(self, x):
        return Gelu.apply(x)


def main():
    model = transformers.AutoModelForCausalLM.from_pretrained(NAME)
    model.set_submodule(LAYER, Activation())
    tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
    ids = tokenizer("A wrong gradient trains, but badly.", return_tensors="pt").input_ids
    report = check(model, {"input_ids": ids, "labels": ids}, raise_exception=False)
    print(report)
    return [finding.layer for finding in report.findings] != [LAYER]


if __name__ == "__main__":
    raise SystemExit(main())
