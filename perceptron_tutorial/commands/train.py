from argparse import Namespace

from perceptron_tutorial.backends import BackendsDiffer
from perceptron_tutorial.commands.reading import read_training
from perceptron_tutorial.commands.reporting import report
from perceptron_tutorial.diagnosis import training_warnings
from perceptron_tutorial.files import check_outputs
from perceptron_tutorial.model_file import save_model
from perceptron_tutorial.recipes import choose
from perceptron_tutorial.scoring import score
from perceptron_tutorial.terminal import note, print_json
from perceptron_tutorial.training import train
from reference.text.vectors import locate


def run(arguments: Namespace) -> int:
    vectors = arguments.vectors and locate(arguments.vectors)[0]
    check_outputs([arguments.output, arguments.plot], [arguments.data, arguments.test, vectors])
    rows, schema, test = read_training(arguments, arguments.classes)
    pipeline = choose(vars(arguments), is_text=schema.positions is None)
    try:
        trained = train(pipeline, rows, schema, vars(arguments))
    except BackendsDiffer as error:
        if arguments.json:
            print_json({"comparison": error.report.to_dict()})
        else:
            print(error.report)
        note("NumPy and PyTorch were not shown to match, so no model was saved.")
        return 1
    model, history, comparison = trained.model, trained.history, trained.comparison
    save_model(model, arguments.output)
    n_features = model.classifier.n_features_in_
    note(f"Saved {arguments.output}: {n_features:,} features, {len(history):,} epochs.")

    parts = {"training": score(model, trained.rows, trained.features)}
    for name, others in (("validation", trained.held_out), ("test", test)):
        if others:
            parts[name] = score(model, others)
    details = {
        "scored_on": [*parts][-1],
        **{name: scored.measures() for name, scored in parts.items()},
        "model": pipeline.model,
        "features": n_features,
        "stopped": trained.stopped,
        "history": [line._asdict() for line in history],
        "comparison": comparison and comparison.to_dict(),
    }
    warnings = training_warnings(model, history, trained.stopped)
    report(arguments, model, parts, details=details, warnings=warnings, history=history)
    if comparison and not arguments.json:
        print(f"\nNumPy and PyTorch match in their gradients and their runs.\n{comparison}")
    if len(parts) == 1:
        note("Scores on training rows flatter a model: add --test DATA or --validation 0.2.")
    return 0
