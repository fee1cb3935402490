"""The command line. An option that is left out is None, and `recipes` supplies its value."""

import math
import re
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable
from pathlib import Path
from typing import Any

_DATA = (
    "a TSV, CSV, Excel, JSON Lines or Parquet file, an aclImdb folder or archive, or one of the "
    "names sample, imdb (downloads 84 MB), iris, xor and separable"
)
_CUT = "the probability, or a perceptron's score, from which a row is called positive"
_SWITCH: dict[str, Any] = {"action": BooleanOptionalAction}


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="perceptron",
        description="Train a two-class model on texts or numbers, with hand-derived gradients.",
        epilog="To begin: perceptron train sample -o reviews.model --validation 0.2",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for define in (_train, _evaluate, _predict, _explain, _boundary, _reproduce):
        about = define.__doc__
        command = commands.add_parser(define.__name__[1:], help=about, description=about)
        # Otherwise a row of numbers such as -1.5,2 is taken for an option.
        command._negative_number_matcher = re.compile(r"-\.?\d")
        define(command)
        command.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def _train(parser: ArgumentParser) -> None:
    """Train a model and save it."""
    parser.usage = "%(prog)s DATA -o MODEL [options]"
    add = parser.add_argument
    add("data", metavar="DATA", help=_DATA)
    add("-o", "--output", metavar="MODEL", type=Path, required=True, help="the file to write")
    add("--test", metavar="DATA", help="score the model on these rows")
    add("--validation", metavar="SHARE", type=_share, help="hold out this share of DATA, as 0.2")
    add("--recipe", choices=["bag-of-words", "glove"], help="default: words and word pairs")
    add("--vectors", metavar="FILE", type=Path, help="GloVe or word2vec text: plain, .gz or .zip")
    add("--model", choices=["perceptron", "logistic", "mlp"], help="default: the recipe's")
    add("--backend", choices=["numpy", "torch", "both"], help="both compares them at every step")
    add("--device", help="where PyTorch runs: cpu, cuda, cuda:1, ...")
    add("--classes", nargs=2, metavar=("NEG", "POS"), help="as in: setosa versicolor, or: 1,2 4,5")
    add("--seed", metavar="N", type=_whole, default=0, help="for weights, row order and hold-out")
    _reports(parser, "learning curves, the confusion matrix and, for two columns, the boundary")
    _layout(parser)

    about = "By default, a threshold is cross-validated where the classes differ by over a tenth."
    add = parser.add_argument_group("unequal classes", about).add_argument
    add("--class-weight", metavar="WEIGHTS", type=_class_weight, help="balanced, none, or as 1:10")
    add("--threshold", metavar="CUT", type=_cut_or_auto, help=f"{_CUT}; or auto")

    add = parser.add_argument_group("features").add_argument
    add("--weighting", choices=["count", "binary", "tfidf", "naive-bayes", "idf-bayes"])
    add("--pairs", **_SWITCH, help="pairs of neighbouring words as well as words")
    add("--min-count", metavar="N", type=_count, help="drop words and pairs that are rarer")
    add("--max-features", metavar="N", type=_count, help="keep the commonest N")
    add("--emphasis", **_SWITCH, help="give ! ? ... the last unit vector (glove)")
    add("--standardize", **_SWITCH, help="z-scores (numbers and glove; on by default)")
    add("--interactions", **_SWITCH, help="add the product of each two columns (numbers)")

    add = parser.add_argument_group("training").add_argument
    add("--epochs", metavar="N", type=_count, help="the most passes over the rows")
    add("--solver", choices=["lbfgs", "sgd", "adam"])
    add("--loss", choices=["cross_entropy", "squared_error"])
    add("--learning-rate", metavar="RATE", type=_positive)
    add("--decay", metavar="FACTOR", type=_positive, help="multiplies the rate after each epoch")
    add("--batch-size", metavar="N", type=_count)
    add("--clip", metavar="LIMIT", type=_positive, help="for each entry of the gradient")
    add("--l2", metavar="LAMBDA", type=float, help="the strength of weight decay")
    add("-C", dest="C", type=_positive, help="the same, as in scikit-learn: 1 / (l2 * rows)")
    add("--init", choices=["zeros", "uniform", "normal", "glorot", "he"], help="initial weights")
    add("--shuffle", **_SWITCH, help="visit the rows in a new order each epoch (on by default)")
    add("--average", **_SWITCH, help="predict with the mean weights over all steps")
    add("--patience", metavar="N", type=_count, help="stop after N epochs without progress")
    add("--monitor", choices=["accuracy", "loss"], help="what counts as progress")
    add("--stop-when-perfect", **_SWITCH, help="stop after an epoch without mistakes")
    add("--hidden", metavar="N", type=_count, nargs="+", help="the width of each layer (mlp)")
    add("--activation", choices=["relu", "tanh", "sigmoid"])


def _evaluate(parser: ArgumentParser) -> None:
    """Score a model on labelled data."""
    _model(parser)
    parser.add_argument("data", metavar="DATA", help=_DATA)
    _reports(parser, "the confusion matrix and, for two columns, the boundary")
    _layout(parser)


def _predict(parser: ArgumentParser) -> None:
    """Print a label and a score for each text, or for each row of a file."""
    parser.usage = "%(prog)s MODEL [TEXT ... | --file DATA] [options]"
    _model(parser)
    add = parser.add_argument
    # With nargs="*", texts could not follow an option, as in `predict MODEL --json TEXT`.
    add("texts", metavar="TEXT", nargs="+", help="a text, or numbers: 5.1,3.5").required = False
    add("--file", metavar="DATA", help="a table, with labels or without, or one text on each line")
    add("--csv", metavar="FILE", type=Path, help="write the file's columns and the predictions")
    _layout(parser)


def _explain(parser: ArgumentParser) -> None:
    """Show each word's share of a prediction."""
    _model(parser)
    add = parser.add_argument
    add("text", metavar="TEXT")
    add("--top", metavar="N", type=_count, default=20, help="list the N largest, and sum the rest")
    add("--trace", metavar="LABEL", help="also show one step of learning that TEXT has this label")


def _boundary(parser: ArgumentParser) -> None:
    """Draw or export the decision boundary over two columns or two words."""
    _model(parser)
    add = parser.add_argument
    add("data", metavar="DATA", help=_DATA)
    add("--axes", nargs=2, metavar=("X", "Y"), help="default: the model's first two columns")
    add("--plot", metavar="FILE", type=_picture, help="a .png, .svg or .pdf file")
    add("--csv", metavar="FILE", type=Path, help="points on the boundary, in the data's units")
    _layout(parser)


def _reproduce(parser: ArgumentParser) -> None:
    """Run the three tutorials' own settings on IMDB, beside the accuracy that they claim."""
    add = parser.add_argument
    add("data", metavar="DATA", help=_DATA)
    add("--test", metavar="DATA", help="needed unless DATA has a test part")
    add("--vectors", metavar="FILE", type=Path, help="without it, the GloVe rows are skipped")
    _layout(parser)


def _model(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path)
    parser.add_argument(
        "--threshold", metavar="CUT", type=_cut, help=f"{_CUT} (default: the model's)"
    )


def _reports(parser: ArgumentParser, drawn: str) -> None:
    parser.add_argument("--plot", metavar="FILE", type=_picture, help=f"draw {drawn}")
    parser.add_argument("--mistakes", metavar="N", type=_whole, default=0, help="list the N worst")


def _layout(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("reading data", "A COLUMN is a name, or a number from 1.")
    add = group.add_argument
    add("--label-column", metavar="COLUMN")
    inputs = group.add_mutually_exclusive_group().add_argument
    inputs("--text-column", metavar="COLUMN")
    inputs("--columns", metavar="COLUMN", nargs="+", help="the columns of numbers to use")
    add("--header", **_SWITCH, help="whether a row names the columns")
    add("--delimiter", metavar="CHARACTER", type=_delimiter, help="such as ';' or tab")
    add("--decimal", metavar="MARK", choices=[".", ","], help="the decimal point or comma")
    add("--sheet", metavar="NAME", help="of a workbook that has several")
    add("--encoding", default="utf-8", help="such as cp1252 or gbk (default: utf-8)")


def _checked(parse: Callable[[str], Any], valid: Callable[[Any], bool], wanted: str) -> Any:
    def convert(text: str) -> Any:
        try:
            if valid(value := parse(text)):
                return value
        except ValueError:
            pass
        raise ArgumentTypeError(f"expected {wanted}, not {text!r}")

    return convert


_whole = _checked(int, lambda n: n >= 0, "a whole number")
_count = _checked(int, lambda n: 1 <= n < 2**63, "a whole number from 1")
_positive = _checked(float, lambda x: 0 < x < math.inf, "a number above 0")
_share = _checked(float, lambda x: 0 < x < 1, "a share between 0 and 1")
_cut = _checked(float, math.isfinite, "a number")
_cut_or_auto = _checked(
    lambda text: text if text == "auto" else float(text),
    lambda cut: cut == "auto" or math.isfinite(cut),
    "a number, or auto",
)
_class_weight = _checked(
    lambda text: text if text in ("balanced", "none") else tuple(map(float, text.split(":"))),
    lambda w: isinstance(w, str) or (len(w) == 2 and all(1e-9 <= each <= 1e9 for each in w)),
    "balanced, none, or the weights of a negative and a positive row, as 1:10",
)
_picture = _checked(
    Path, lambda path: path.suffix.lower() in (".png", ".svg", ".pdf"), "a .png, .svg or .pdf file"
)
_delimiter = _checked(
    lambda text: "\t" if text in ("tab", r"\t") else text,
    lambda text: len(text) == 1 and text not in '"\r\n',
    "one character, or tab",
)
