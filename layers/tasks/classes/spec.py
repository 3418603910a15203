import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from layers.base import Param
from layers.errors import InputError, suggestion
from layers.export.builder import STRING, Array, OnnxBuilder
from layers.tasks.base import BalanceableTask, OnnxOutput
from layers.tasks.classes.base import SMALLEST_PRIOR, LogitTask


class Classes(LogitTask, BalanceableTask, name="classes"):
    """The task of choosing one class out of several. The network gives a logit for each class."""

    noun = "a category"
    losses: ClassVar[Mapping[str, Sequence[str]]] = {"cross_entropy": ("class_weights", "label_smoothing")}
    other_type: ClassVar[str | None] = "number"
    takes_softmax = True
    onnx_outputs = ("probabilities", "label")
    can_calibrate: ClassVar[bool] = True
    """Whether the head's `calibrate` applies. If not, class weights stay in the predicted probabilities."""

    def check(self, name: str) -> None:
        weights, labels, decision = self.options.class_weights, self.target.labels, self.decision
        for label in weights if isinstance(weights, dict) else ():
            if label not in labels:
                fix, key = suggestion(label, labels), ("loss", "class_weights", label)
                raise InputError(f"`{name}` has no label `{label}`", fix=fix, key=key)
        if decision.positive is not None and self._named_positive is None:
            fix = suggestion(decision.positive, labels)
            raise InputError(f"`{name}` has no label `{decision.positive}`", fix=fix, key=("positive",))
        if decision.threshold is not None and decision.positive is None and len(labels) > 2:
            fix = "name the one that the threshold is for as `positive`"
            raise InputError(f"`{name}` has {len(labels)} classes", fix=fix, key=("threshold",))

    @property
    def _named_positive(self) -> int | None:
        """The index of the class that the option `positive` names, if there is such a class.

        YAML reads `True` as a truth value and so loses its letter case, which is why other cases are tried.
        """
        labels, wanted = self.target.labels, str(self.decision.positive)
        spellings = [wanted]
        if wanted in ("true", "false"):
            spellings += [wanted.capitalize(), wanted.upper()]
        return next((labels.index(each) for each in spellings if each in labels), None)

    def find_positive(self, prior: Sequence[float]) -> int | None:
        """Give the index of the class that is looked for: the one that the head names, or else the rarer of two."""
        if self.decision.positive is not None:
            return self._named_positive
        return int(prior[1] <= prior[0]) if len(prior) == 2 else None

    def compute_class_weights(self, prior: Sequence[float]) -> list[float] | None:
        """Give each class's weight in the loss, or `None` without class weights. `prior` holds each class's share."""
        weights = self.options.class_weights
        if isinstance(weights, dict):
            return [weights.get(label, 1.0) for label in self.target.labels]
        return None if weights is None else _compute_balancing_weights(prior)

    def compute_divisors(self, prior: Sequence[float]) -> list[float] | None:
        """Give the numbers by which the network's probabilities are divided, or `None` if they are not.

        A weighted loss teaches a network each probability times its class's weight, which calibration undoes. Balanced
        draws leave no such trace, so without calibration their effect is put in here.
        """
        if self.can_calibrate and self.decision.calibrate:
            return self.compute_class_weights(prior)
        return [1 / each for each in _compute_balancing_weights(prior)] if self.decision.is_balanced else None

    def compute_answer_weights(self, prior: Sequence[float]) -> list[float] | None:
        """Give the factors on the predicted probabilities by which a class is chosen, or `None` if there are none."""
        if not (self.can_calibrate and self.decision.calibrate):
            return None
        weights = self.compute_class_weights(prior)
        if not self.decision.is_balanced:
            return weights
        balancing = _compute_balancing_weights(prior)
        return balancing if weights is None else [a * b for a, b in zip(weights, balancing, strict=True)]

    def check_balance(self, name: str) -> None:
        if (weights := self.options.class_weights) and not isinstance(weights, dict):
            problem = f"`class_weights: balanced` would balance the classes of `{name}` a second time"
            raise InputError(problem, fix="keep either that or `train.balance`")

    def compute_logit_shifts(self, statistics: Mapping[str, Any]) -> list[float]:
        return list(map(math.log, _compute_balancing_weights(statistics["prior"].tolist())))

    def statistics(self) -> dict[str, Param]:
        statistics = {"prior": Param((self.width,), 1 / self.width, "precomputed")}
        if self.decision.threshold is not None:
            statistics["threshold"] = Param((), self.decision.starting_threshold, "precomputed", double=True)
        if self.decision.goal is not None:  # the hits, false alarms and misses where the threshold was chosen
            statistics["outcomes"] = Param((3,), 0.0, "precomputed")
        return statistics

    def to_onnx(self, graph: OnnxBuilder, y: str, **statistics: Array) -> Sequence[OnnxOutput]:
        if (weights := self.compute_divisors(statistics["prior"].tolist())) is not None:
            y = graph.node("Sub", y, list(map(math.log, weights)))
        probabilities = graph.node("Softmax", y)
        meaning = "one for each class, in the order of the metadata's `labels`"
        return [
            OnnxOutput(probabilities, "float32", [self.width], meaning),
            *self.derive_in_onnx(graph, probabilities, **statistics),
        ]

    def derive_in_onnx(
        self, graph: OnnxBuilder, predictions: str, **statistics: Array
    ) -> Sequence[OnnxOutput]:
        prior, scores, rule = statistics["prior"].tolist(), predictions, "the likeliest class"
        if (weights := self.compute_answer_weights(prior)) is not None:
            scores = graph.node("Mul", predictions, list(map(float, weights)))
            rule = "the likeliest class, times its weight"
        if (threshold := statistics.get("threshold")) is not None:
            positive = self.find_positive(prior)
            reaches = graph.node("GreaterOrEqual", predictions, float(threshold))
            is_positive = graph.constant([each == positive for each in range(self.width)], "bool")
            scores = graph.node(
                "Where", is_positive, graph.node("Where", reaches, math.inf, -math.inf), scores
            )
            rule = f"`{self.target.labels[positive or 0]}` from a probability of {float(threshold):.4g} on"
        names = graph.constant(self.target.labels, STRING)
        answer = graph.node("Gather", names, graph.node("ArgMax", scores, axis=-1, keepdims=0))
        return [OnnxOutput(answer, STRING, [], rule)]

    def average_to_onnx(self, graph: OnnxBuilder, members: str) -> str:
        return graph.node("Log", super().average_to_onnx(graph, graph.node("Softmax", members)))


def _compute_balancing_weights(prior: Sequence[float]) -> list[float]:
    """Give the factor that brings each class's share to the same size."""
    return [1 / (len(prior) * max(share, SMALLEST_PRIOR)) for share in prior]
