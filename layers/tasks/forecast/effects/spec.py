"""How other columns enter a forecast without giving the network a way to recognise its training windows."""

from dataclasses import replace
from typing import TYPE_CHECKING

from pydantic import PositiveInt

from layers.base import Composite, Layer
from layers.errors import InputError
from layers.export.builder import OnnxBuilder
from layers.graph import Node
from layers.kinds.activation.spec import Activation
from layers.kinds.arithmetic.spec import Add, Subtract
from layers.kinds.arrangement.spec import Concat, Flatten, Reshape, Slice
from layers.kinds.boundary.spec import Head
from layers.kinds.dense.spec import Dense
from layers.kinds.gain.spec import Gain
from layers.shapes import Shape, fixed
from layers.tasks.forecast.spec import Forecast
from layers.tasks.forecast.window.spec import FUTURE, HISTORY, PAST, PastInput

if TYPE_CHECKING:
    from layers.wiring import Site

GAIN_RATE = 10
"""The factor on the learning rate of the columns' gains, so that a useless column is turned down early."""
LEAST_RECENT_STEPS = 12
LAGGED_FEATURES = 2
"""How many mixtures of the columns that are not known ahead are made for each target."""


class PickedFeatures(Layer):
    """Some of the features of a sequence."""

    type_name = "pick"

    features: list[int]

    def output_shape(self, x: Shape) -> Shape:
        return x[0], len(self.features)

    def to_onnx(self, graph: OnnxBuilder, x: str) -> str:
        return graph.node("Gather", x, self.features, axis=2)


class CentredOnHistory(Layer):
    """Subtracts from each feature of a window its mean over the steps of the history that have a target value.

    The second input is the unscaled `history`. Steps of the history without a value of the first target become 0.
    """

    type_name = "centre"
    arity = (2, 2)

    def output_shape(self, x: Shape, history: Shape) -> Shape:
        return x

    def to_onnx(self, graph: OnnxBuilder, x: str, history: str) -> str:
        ahead = fixed(graph.shape)[0] - fixed(graph.input_shapes[1])[0]
        is_missing = graph.node("IsNaN", graph.node("Gather", history, [0], axis=2))
        filled, after = graph.cast(graph.node("Not", is_missing), "float32"), [0, 0, 0, 0, ahead, 0]
        counted = graph.node("Pad", filled, after)
        total = graph.node("ReduceSum", graph.node("Mul", x, counted), [1])
        mean = graph.node("Div", total, graph.node("Max", graph.node("ReduceSum", counted, [1]), 1.0))
        return graph.node("Mul", graph.node("Sub", x, mean), graph.node("Pad", filled, after, 1.0))


class ColumnEffects(Composite, kind="column_effects"):
    """The history of a forecast, less the effects of its known columns.

    One small network, the same at every step, turns that step's known columns into an effect on each target. The other
    columns are mixed linearly, and only their latest steps are kept. Every column is first centred on its mean over the
    history, so a drifting one cannot tell the network the date. Further layers can read these parts:

    - `NAME.ahead`, the effects over the horizon as a vector, for a `forecast_head`; only if there are known columns.
    - `NAME.recent`, a vector of the latest effects and mixtures, from which a head can learn delayed effects.
    - `NAME.calendar`, the rest of the input `future` as a vector, if there is any.
    """

    arity = (0, 0)

    units: PositiveInt = 16
    """The width of the network that gives the effects."""

    def place(self, site: "Site", *sources: Node) -> Node:
        inputs = site.draft.inputs
        if not isinstance(columns := inputs.get(PAST), PastInput):
            raise InputError("needs a forecast with other columns than its targets", fix="remove it")
        history, past = site.read(HISTORY), site.read(PAST)
        steps, targets = fixed(history.shape)
        horizon = fixed(next(iter(site.draft.targets.values())).shape)[0]
        first_recent = max(steps - max(2 * horizon, LEAST_RECENT_STEPS), 0)
        recent = []
        if others := [index for index in range(fixed(past.shape)[1]) if index not in columns.known]:
            here = site.part("others")
            centred = _centre(here, here.add(PickedFeatures(features=others), past))
            latest = _weigh(here, _cut_steps(here.part("latest"), centred, first_recent, steps))
            recent.append(here.add(Dense(units=LAGGED_FEATURES * targets, bias=False), latest, part="mixed"))
        if columns.known:
            effects = self._add_effects(site.part("known"), columns.known, targets)
            recent.append(_cut_steps(site.part("latest"), effects, first_recent, steps + horizon))
            ahead = _cut_steps(site.part("after"), effects, steps, steps + horizon)
            site.add(Flatten(), ahead, part="ahead")
            before = _cut_steps(site.part("before"), effects, 0, steps)
            history = site.add(Subtract(), history, before, part="adjusted")
        flat = [site.add(Flatten(), each, part=f"flat_{index}") for index, each in enumerate(recent)]
        site.add(Concat() if len(flat) > 1 else Flatten(), *flat, part="recent")
        width = fixed(site.read(FUTURE).shape)[1] if FUTURE in inputs else 0
        if calendar := list(range(len(columns.known), width)):
            picked = site.add(PickedFeatures(features=calendar), site.read(FUTURE), part="cycles")
            site.add(Flatten(), picked, part="calendar")
        return history

    def _add_effects(self, site: "Site", known: list[int], targets: int) -> Node:
        """Add the effects of the known columns on each target, over the history and then the horizon."""
        before = site.add(PickedFeatures(features=known), site.read(PAST), part="past")
        after = site.add(PickedFeatures(features=list(range(len(known)))), site.read(FUTURE), part="future")
        weighed = _weigh(site, _centre(site, site.add(Concat(axis=0), before, after)))
        hidden = site.add(Dense(units=self.units), weighed, part="dense")
        hidden = site.add(Activation(function="relu"), hidden, part="relu")
        here = site.part("effects")
        return _centre(here, here.add(Dense(units=targets, bias=False), hidden))


def _centre(site: "Site", x: Node) -> Node:
    return site.add(CentredOnHistory(), x, site.draft.nodes[HISTORY], part="centred")


def _weigh(site: "Site", x: Node) -> Node:
    return replace(site, lr_scale=site.lr_scale * GAIN_RATE).add(Gain(), x, part="gain")


def _cut_steps(site: "Site", x: Node, start: int, end: int) -> Node:
    return site.add(Slice(origin=[start, 0], extent=[end - start, x.shape[1]]), x)


class ForecastHead(Head, kind="forecast_head"):
    """A `head` for a forecast, which adds its second input to the forecast of each step.

    That input is a vector with a value for each step of the horizon and each target, such as the effects of the known
    columns from `column_effects`. It moves all the quantiles of a step alike.
    """

    arity = (2, 2)

    def _predict(self, site: "Site", target: str, *sources: Node) -> Node:
        task, offsets = self._task(site, target), sources[1]
        if not isinstance(task, Forecast):
            raise InputError(f"`{target}` is not a forecast", fix="use `head`")
        (horizon,), targets = task.target.shape, task.target.series
        if offsets.shape != (horizon * targets,):
            problem = f"its second input needs {horizon * targets} values, one for each step and target"
            raise InputError(problem, fix="read the part `ahead` of a `column_effects` layer", key=("from",))
        by_step = site.add(
            Reshape(shape=[horizon, -1]), super()._predict(site, target, *sources), part="steps"
        )
        offsets = site.add(Reshape(shape=[horizon, targets]), offsets, part="offsets")
        if targets > 1:
            offsets = site.add(
                Slice(origin=[0, task.target.position], extent=[horizon, 1]), offsets, part="own"
            )
        return site.add(Flatten(), site.add(Add(), by_step, offsets, part="moved"), part="flat")
