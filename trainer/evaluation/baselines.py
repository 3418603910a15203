"""scikit-learn's models, fitted on a network's own training rows and scored on the rows that it is scored on."""

import copy
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from layers.errors import InputError
from layers.tasks.base import Task
from trainer.data.rows import Array, Ragged, Samples, values_of
from trainer.dataset.sampler import ROWS, sampler_for
from trainer.evaluation.comparison import ComparedModel
from trainer.evaluation.scoring import get_sample_weights, pair_with_truth
from trainer.evaluation.stored import ModelEvaluation
from trainer.inputs.base import InputEncoder
from trainer.scores.metrics import Predictions, as_rows
from trainer.tasks.evaluator_abilities import HasPeers, UsesThreshold
from trainer.tasks.peers import BoostedTrees, LinearModels, PeerFamily
from trainer.tasks.result import EvaluationResult

MOST_FLAT_VALUES = 4096
MOST_TERMS = 100_000


def score_peers(evaluated: ModelEvaluation) -> Iterator[ComparedModel]:
    """Fit a linear model and boosted trees for each of a model's targets, and score them as the model was scored."""
    model, network, evaluators = evaluated.model, evaluated.for_comparison(), _require_peers(evaluated)
    splits = {**model.reload_dataset().splits, "test": evaluated.evaluation.split}
    samples = {name: sampler_for(split).take(split.rows) for name, split in splits.items()}
    for family in (LinearModels(), BoostedTrees()):
        with warnings.catch_warnings(action="ignore"):  # a penalty that is not chosen may be slow to converge
            transforms = [_fit_features(each, samples["train"], family) for each in model.encoding.inputs]
            features = {name: _join([each(own) for each in transforms]) for name, own in samples.items()}
            results = {each.name: _score_peer(each, family, samples, features) for each in evaluators}
        yield replace(network, name=family.name, results=results, networks=0)


def _require_peers(evaluated: ModelEvaluation) -> list[HasPeers[Task]]:
    """Give the evaluators of a model's targets. Raise `InputError` unless scikit-learn can take them and the inputs."""
    model, fix, able = evaluated.model, "leave out --baselines", []
    for name, evaluator in model.evaluators.items():
        if (
            model.encoding.sampler != ROWS
            or evaluator.task.target.timeline
            or not isinstance(evaluator, HasPeers)
        ):
            raise InputError(f"`{name}` is not one class, number or set of labels for each row", fix=fix)
        able.append(evaluator)
    for encoder in model.encoding.inputs:
        signature = encoder.signature()
        shape = signature.shape or [None]
        if signature.levels is None and (None in shape or math.prod(filter(None, shape)) > MOST_FLAT_VALUES):
            problem = f"`{encoder.name}` is not columns, a text, or up to {MOST_FLAT_VALUES:,} numbers"
            raise InputError(problem, fix=fix)
    return able


def _fit_features(encoder: InputEncoder, training: Samples, family: PeerFamily) -> Callable[[Samples], Any]:
    """Learn to turn one input into features: TF-IDF of tokens and their pairs, one-hot categories, or numbers."""

    def read(samples: Samples) -> Any:
        field = samples.inputs[encoder.name]
        if isinstance(field, Ragged):
            return [each.tolist() for each in field.unpack()]
        return as_rows(field)

    if encoder.signature().levels is None:
        steps = [FunctionTransformer(np.float64), *family.prepare_numbers()]
    else:
        if isinstance(training.inputs[encoder.name], Ragged):
            first = TfidfVectorizer(analyzer=_list_terms, sublinear_tf=True, max_features=MOST_TERMS)
        else:
            first = OneHotEncoder(handle_unknown="ignore")
        steps = [first, *family.prepare_sparse(first.fit_transform(read(training)).shape[1])]
    pipeline = make_pipeline(*steps).fit(read(training))
    return lambda samples: pipeline.transform(read(samples))


def _list_terms(codes: Sequence[int]) -> list[str]:
    return [*map(str, codes), *(f"{first} {second}" for first, second in pairwise(codes))]


def _join(parts: Sequence[Any]) -> Any:
    return sparse.hstack(parts, "csr") if any(map(sparse.issparse, parts)) else np.hstack(parts)


def _score_peer(
    evaluator: HasPeers[Task], family: PeerFamily, samples: Mapping[str, Samples], features: Mapping[str, Any]
) -> EvaluationResult:
    """Fit one peer on the split `train`, choose its own threshold on any `validation`, and score it on `test`."""
    evaluator, name = copy.copy(evaluator), evaluator.name
    actual = {split: values_of(each.targets[name]) for split, each in samples.items()}
    predict = evaluator.fit_peer(
        family, features["train"], actual["train"], get_sample_weights(samples["train"])
    )

    def answer(split: str) -> tuple[Predictions, Array]:
        own, no_losses = samples[split], np.full((samples[split].count, 2), np.nan)
        batch = pair_with_truth(evaluator, own, predict(features[split]), actual[split], no_losses)
        return batch, get_sample_weights(own)

    if "validation" in samples and isinstance(evaluator, UsesThreshold) and evaluator.tuned_statistics:
        evaluator.statistics = {**evaluator.statistics, **evaluator.tune([answer("validation")])}
    result = EvaluationResult(evaluator, samples["test"].labels[name], samples["test"].count, "scores")
    result.add(*answer("test"))
    return result
