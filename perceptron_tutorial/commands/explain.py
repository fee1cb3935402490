from argparse import Namespace
from typing import Any

import numpy as np

from perceptron_tutorial.commands.reading import read_model
from perceptron_tutorial.data.cells import label_key
from perceptron_tutorial.data.labels import LEFT_OUT
from perceptron_tutorial.data.rows import typed_rows
from perceptron_tutorial.data.table import quoted
from perceptron_tutorial.model import Model
from perceptron_tutorial.shares import shares
from perceptron_tutorial.terminal import print_json, print_table
from reference.types import Array


def run(arguments: Namespace) -> None:
    model = read_model(arguments)
    inputs = typed_rows(model.schema, [arguments.text])
    result = model.prediction(model.scores(model.features(inputs))[0])
    baseline, names, values = shares(model, inputs)
    trace = None if arguments.trace is None else _trace(model, inputs, arguments.trace)
    if arguments.json:
        listed = [{"feature": n, "share": v} for n, v in zip(names, values.tolist(), strict=True)]
        result["threshold"] = model.stated_threshold
        print_json(result | {"baseline": baseline, "shares": listed, "trace": trace})
        return

    top = arguments.top
    rows = list(zip(names[:top], values[:top], strict=True))
    rows += [(f"({len(names) - top:,} more)", values[top:].sum())] if len(names) > top else []
    rows += [("(baseline)", baseline)]
    classes = model.schema.classes.names
    cells = [[name, f"{share:+.4f}", classes[int(share >= 0)]] for name, share in rows]
    cells.append(["(score)", f"{result['score']:+.4f}", result["label"]])
    title = f"Predicted: {result['label']}"
    if model.threshold:
        title += f" ({classes[1]} from a score of {model.threshold:+.4f})"
    print_table(title, ["feature", "share", "towards"], cells, "lrl")
    if trace:
        title = "One step: z = {z:+.4f}, predicted {predicted}, error {error:+g}".format(**trace)
        moved = [
            [w["feature"], f"{w['before']:+.4f}", f"{w['after']:+.4f}"] for w in trace["weights"]
        ]
        print_table(title, ["weight", "before", "after"], moved[: top + 1], "lrr")


def _trace(model: Model, inputs: Array, label: str) -> dict[str, Any]:
    """What the perceptron rule would do with this row. The model file stays as it is."""
    if model.kind != "perceptron":
        raise ValueError("--trace follows the perceptron rule: train with --model perceptron.")
    classes = model.schema.classes
    y = classes.synonyms().get(label_key(label), LEFT_OUT)
    if y == LEFT_OUT:
        raise ValueError(f"{quoted(label)} is neither {' nor '.join(map(quoted, classes.names))}.")
    x = model.prepared(model.features(inputs))
    step = model.classifier.trace(x, y)
    columns = x.nonzero()[1]
    names = ["(bias)", *model.feature_names(columns)]
    before, after = (
        np.append(p["b"], p["W"][0, columns]).tolist() for p in (step.before, step.after)
    )
    return {
        "z": float(step.z),
        "predicted": classes.names[step.prediction],
        "error": float(step.error),
        "weights": [
            {"feature": name, "before": old, "after": new}
            for name, old, new in zip(names, before, after, strict=True)
        ],
    }
