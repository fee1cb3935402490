"""The model file, as docs/formats.md describes it. A version must read all earlier ones."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from perceptron_tutorial.arrays import pack_lines, read_arrays, unpack_lines, write_arrays
from perceptron_tutorial.data.labels import LEFT_OUT, Classes
from perceptron_tutorial.data.rows import Schema
from perceptron_tutorial.model import CLASSIFIERS, Model
from reference import Interactions, Standardizer
from reference.text import BagOfWords, MeanVector, WordVectors
from reference.types import Array

FORMAT, VERSION = "perceptron-model", 2
_SETTINGS = ("hidden", "activation", "learning_rate", "l2", "clip")  # to predict, and to trace
_PARAMETER = "parameter."


def save_model(model: Model, path: Path) -> None:
    arrays = {_PARAMETER + name: value for name, value in model.classifier.parameters_.items()}
    features: dict[str, Any] = {"kind": "numbers"}
    if isinstance(text := model.text, BagOfWords):
        features = {"kind": "bag", "cleaning": text.cleaning, "weighting": text.weighting}
        arrays |= {"words": pack_lines(text.vocabulary_), "pairs": text.pair_keys_}
    elif text:
        features = {"kind": "vectors", "cleaning": text.cleaning, "weighting": text.weighting}
        arrays |= {"words": pack_lines(text.vectors_.rows), "vectors": text.vectors_.matrix}
    if text:
        arrays["scales"] = text.scales_
    if model.standardizer:
        arrays |= {"mean": model.standardizer.mean_, "spread": model.standardizer.scale_}
    header = {
        "format": FORMAT,
        "version": VERSION,
        "schema": asdict(model.schema),
        "features": features,
        "standardize": model.standardizer is not None,
        "interactions": model.interactions is not None,
        "model": model.kind,
        "threshold": model.threshold,
        "settings": {k: v for k, v in model.classifier.get_params().items() if k in _SETTINGS},
    }
    write_arrays(path, {"header": pack_lines([json.dumps(header, sort_keys=True)]), **arrays})


def load_model(path: Path) -> Model:
    try:
        arrays = read_arrays(path)
        header = json.loads(arrays["header"].tobytes())
        if header["format"] != FORMAT:
            raise ValueError("it has another format")
        if header["version"] <= VERSION:
            return _model(_migrated(header), arrays)
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        OverflowError,
    ) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"{path} is damaged, or is not a model file ({cause}).") from None
    raise ValueError(
        f"{path} has format version {header['version']}, and this program reads up to {VERSION}: "
        "upgrade gradcheck."
    )


def _migrated(header: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had no threshold: it called a row positive from a score of 0."""
    return header | {"threshold": 0.0} if header["version"] == 1 else header


def _model(header: dict[str, Any], arrays: dict[str, Array]) -> Model:
    schema = _schema(**header["schema"])
    text = _text_features(arrays, **header["features"])
    if (text is None) == (schema.positions is None):
        raise ValueError("its columns do not fit its features")
    parameters = {k.removeprefix(_PARAMETER): v for k, v in arrays.items() if _PARAMETER in k}
    classifier = CLASSIFIERS[header["model"]](**header["settings"]).load(parameters)
    if not math.isfinite(header["threshold"]):
        raise ValueError("its threshold is not a finite number")
    model = Model(schema, text, None, None, classifier, header["threshold"])
    blank = model.features(np.array([""]) if text else np.zeros((1, len(schema.input_names))))
    if header["standardize"]:
        model.standardizer = Standardizer().load(arrays["mean"], arrays["spread"])
    if header["interactions"]:
        model.interactions = Interactions().fit(blank)
    model.scores(blank)  # fails unless every stage fits the next
    return model


def _schema(classes: dict[str, Any], **fields: Any) -> Schema:
    (negative, positive), of_label = map(str, classes["names"]), classes["of_label"]
    schema = Schema(Classes((negative, positive), of_label), **fields)
    names, positions = schema.input_names, schema.positions
    if not (
        {0, 1} <= set(of_label.values()) <= {0, 1, LEFT_OUT}
        and all(isinstance(name, str) for name in [*names, schema.label_name or ""])
        and len(names) == len(positions or [0])
        and all(type(p) is int and 0 <= p < schema.width for p in positions or [])
    ):
        raise ValueError("its classes or columns are inconsistent")
    return schema


def _text_features(
    arrays: dict[str, Array], kind: str, **settings: Any
) -> BagOfWords | MeanVector | None:
    if kind == "numbers":
        return None
    words, scales = unpack_lines(arrays["words"]), arrays["scales"].astype(np.float64)
    if kind == "vectors":
        return MeanVector(WordVectors(words, arrays["vectors"]), **settings).load(scales)
    pairs = arrays["pairs"].astype(np.int64)
    return BagOfWords(pairs=bool(len(pairs)), dtype=np.float32, **settings).load(
        words, pairs, scales
    )
