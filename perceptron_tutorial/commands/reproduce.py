from argparse import Namespace
from typing import Any

from perceptron_tutorial.arguments import build_parser
from perceptron_tutorial.commands.reading import read_training
from perceptron_tutorial.recipes import choose
from perceptron_tutorial.scoring import score
from perceptron_tutorial.terminal import print_json, print_table
from perceptron_tutorial.training import train

_THEIR_TRAINING = {
    "bag-of-words": "--learning-rate 0.1 --init uniform --epochs 100 --patience 10 --no-average "
    "--stop-when-perfect --class-weight none",
    "glove": "--no-standardize --init normal --batch-size 32 --learning-rate 0.01 --decay 0.95 "
    "--clip 1 --l2 0 --epochs 100 --patience 5 --validation 0.2 --class-weight none",
}
_CLAIMS = [  # accuracy on IMDB's test part
    ("bag-of-words", "binary", 0.823),
    ("bag-of-words", "tfidf", 0.831),
    ("glove", "tfidf", 0.778),
    ("glove", "count", 0.723),
]


def run(arguments: Namespace) -> None:
    rows, schema, test = read_training(arguments)
    if test is None:
        raise ValueError(f"{arguments.data} has no test part: add --test DATA.")

    def accuracy(flags: str) -> float | None:
        options = vars(build_parser().parse_args(["train", "DATA", "-o", "MODEL", *flags.split()]))
        if options["recipe"] == "glove":
            if not arguments.vectors:
                return None
            options["vectors"] = arguments.vectors
        model = train(choose(options, schema.positions is None), rows, schema, options).model
        return score(model, test).measures()["accuracy"]

    results: list[dict[str, Any]] = []
    for recipe, weighting, claimed in _CLAIMS:
        ours = f"--recipe {recipe} --weighting {weighting}"
        theirs = f"{ours} {_THEIR_TRAINING[recipe]}"
        measured = {"their_settings": accuracy(theirs), "our_training": accuracy(ours)}
        results.append({"features": ours, "claimed": claimed, **measured, "options": theirs})
    if arguments.json:
        print_json({"pipelines": results})
        return
    keys = "claimed", "their_settings", "our_training"
    cells = [
        [r["features"], *("skipped" if r[key] is None else f"{r[key]:.1%}" for key in keys)]
        for r in results
    ]
    print_table("Test accuracy", ["", "claimed", "their settings", "ours"], cells, "lrrr")
    print("\nTheir settings, as options of `perceptron train`:")
    for recipe, flags in _THEIR_TRAINING.items():
        print(f"  --recipe {recipe} {flags}")
