"""Choosing one decision rule (threshold, class weights) for the averaged probabilities of several classifiers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from layers.errors import InputError, listing
from layers.tasks.classes.spec import Classes

if TYPE_CHECKING:
    from trainer.tasks.classes.evaluator import ClassEvaluator


def agree_on_task(evaluators: Sequence["ClassEvaluator"], *, has_given_threshold: bool) -> Classes:
    """Make a task that picks a class as all the models do, or raise `InputError` if their rules differ.

    A threshold that the user gives replaces the models' own rules.
    """
    task = evaluators[0].task
    rules = sorted({_describe_rule(each) for each in evaluators})
    named = {
        each.task.target.labels[each.positive or 0]
        for each in evaluators
        if each.task.decision.positive is not None
    }
    if len(rules) > 1 and not has_given_threshold:
        can_be_settled = task.width == 2 or len(named) == 1
        fix = "give --threshold to decide for all of them, or " if can_be_settled else ""
        raise InputError(
            f"the models choose `{evaluators[0].name}` by different rules: {'; '.join(rules)}",
            fix=f"{fix}average models with the same `threshold`, `positive`, `class_weights` and `train.balance`",
        )
    if len(named) > 1 and task.width > 2 and has_given_threshold:
        problem = f"the models look for different classes, {listing(sorted(named))}"
        raise InputError(problem, fix="average models with the same `positive`", place="--threshold")
    if len(set(map(_describe_weights, evaluators))) > 1:
        decision = replace(task.decision, is_balanced=False)
        task = replace(task, loss=task.loss.clone(class_weights=None), decision=decision)
    positive = named.pop() if len(named) == 1 else None  # of two classes, `None` is the rarer
    return replace(task, decision=replace(task.decision, positive=positive))


def _describe_weights(evaluator: "ClassEvaluator") -> str:
    """Describe the weights by which a model adjusts its probabilities before it picks a class. Empty if it has none.

    Equal weights give equal texts, so that two models can be compared.
    """
    weights, decision = evaluator.task.options.class_weights, evaluator.task.decision
    parts = [
        sorted(weights.items()) if isinstance(weights, dict) else weights,
        decision.is_balanced and "balanced",
    ]
    return " times ".join(str(part) for part in parts if part and decision.calibrate)


def _describe_rule(evaluator: "ClassEvaluator") -> str:
    weights = _describe_weights(evaluator)
    likeliest = f"the likeliest class with the weights {weights}" if weights else "the likeliest class"
    if "threshold" not in evaluator.statistics:
        return likeliest
    rule = f"a threshold on `{evaluator.task.target.labels[evaluator.positive or 0]}`"
    return rule if evaluator.task.width == 2 else f"{rule}, or else {likeliest}"
