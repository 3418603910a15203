"""The two ways to learn a sequence: a decoder that writes it, and CTC, which finds it along the input's steps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from layers.base import Param, ReadsSeparateSequences
from layers.errors import InputError, Mistake
from layers.export.builder import STRING, OnnxBuilder
from layers.graph import Graph, Node
from layers.shapes import Shape
from layers.tasks.base import DecodedTask, OnnxOutput
from layers.tasks.next_token.spec import LOOK_BACK
from layers.tasks.sequence.decoder.spec import Prefix
from layers.tasks.sequence.target import NOTHING, SequenceTarget

if TYPE_CHECKING:
    from layers.wiring import Site


@dataclass(frozen=True)
class SequenceTask(DecodedTask):
    """At each of its steps, the network gives a logit for `NOTHING` and for each unit."""

    noun = "a sequence"
    other_type = "category"
    onnx_outputs = ("probabilities", "units")

    target: SequenceTarget

    @property
    def width(self) -> int:
        return len(self.target.labels) + 1

    def check(self, name: str) -> None:
        if self.loss.own is not None:
            problem = f"`{name}` is a sequence, which a loss of your own cannot learn"
            raise InputError(problem, fix="use `ctc`, or `cross_entropy` after a `decoder`", key=("loss",))

    def check_output(self, name: str, shape: Shape) -> None:
        if len(shape) != 2:
            fix = "put a `decoder` before it, or read a sequence and say `loss: ctc`"
            raise InputError(f"`{name}` is a sequence, so it needs values at each of several steps", fix=fix)
        if shape[1] != self.width:
            raise InputError(
                f"`{name}` needs {self.width} values at each step", fix="use `head`, which sizes itself"
            )

    def statistics(self) -> dict[str, Param]:
        """`prior` is the share of each code in the training targets, in which `NOTHING` ends each."""
        return {"prior": Param((self.width,), 1 / self.width, "precomputed", double=True)}


def output_for_decoder(layer: str) -> str:
    """The key in `Graph.outputs` of a layer that a decoder reads."""
    return f"{layer} (for a decoder)"


@dataclass(frozen=True)
class WrittenSequence(SequenceTask, name="sequence"):
    """A sequence that a `decoder` writes: each step gives the next unit, or `NOTHING` for the end."""

    losses = {"cross_entropy": ("label_smoothing",)}

    prefix: str = ""
    """The decoder's input."""
    output: str = ""
    """The layer that gives the logits."""
    given: tuple[str, ...] = ()
    """The layers that the decoder reads, and that do not depend on what it writes."""
    max_length: int = 0

    def adapt(self, site: "Site", source: Node) -> Self:
        graph = Graph(tuple(site.ancestors(source)), {})
        prefixes = [(node, node.layer) for node in graph if isinstance(node.layer, Prefix)]
        if len(prefixes) != 1 or site.draft.targets[prefixes[0][1].target] is not self.target:
            fix = "put its `decoder` before it, or say `loss: ctc` if the output follows the input's order"
            raise InputError("a sequence needs its decoder, or CTC", fix=fix)
        ((node, prefix),) = prefixes
        written = graph.descendants([node.name])
        later = [each for each in graph if each.name in written and each.sources]
        for each in later:
            if _sees_ahead(each, written, node.name):
                problem = (
                    f"{each}: can see ahead to the part of `{prefix.target}` that is still to be written"
                )
                site.draft.mistakes.append(Mistake(problem, LOOK_BACK, each.key))
                break
        given = tuple(dict.fromkeys(name for each in later for name in each.sources if name not in written))
        site.draft.outputs.update({output_for_decoder(name): name for name in given})
        return replace(self, prefix=node.name, output=source.name, given=given, max_length=prefix.max_length)

    def to_onnx(self, graph: OnnxBuilder, y: str, *inputs: Any, **_: Any) -> Sequence[OnnxOutput]:
        raise TypeError("`check_export` refuses a decoder")

    def check_export(self) -> None:
        problem = "a decoder writes in a loop, which no exported model can hold"
        raise InputError(problem, fix="use `stackfit serve` or `stackfit.load`, or train with `loss: ctc`")


def _sees_ahead(node: Node, written: set[str], timeline: str) -> bool:
    """Whether a layer that depends on the decoder's input lets a step read a later one."""
    if node.timeline != timeline:
        return True
    if isinstance(node.layer, ReadsSeparateSequences):
        return not written.isdisjoint(node.sources[1:])
    return node.layer.looks_ahead(*node.input_shapes)


@dataclass(frozen=True)
class AlignedSequence(SequenceTask, name="ctc", learns="sequence"):
    """Connectionist temporal classification (Graves and others, 2006): each step gives a unit, or `NOTHING`.

    The answer is what remains once runs of a unit are merged, and the blanks dropped.
    """

    losses = {"ctc": ()}

    steps_from: str | int = 0
    """The input whose lengths decide the number of steps, or that number if it is fixed."""
    length_rules: tuple[tuple[int, int], ...] = ()
    """The `length_rule` of each layer that changes the number of steps, in order."""

    def adapt(self, site: "Site", source: Node) -> Self:
        graph = Graph(tuple(site.ancestors(source)), {})
        if any(isinstance(node.layer, Prefix) for node in graph):
            raise InputError("CTC does not go with a `decoder`", fix="remove one of them", key=("loss",))
        if source.timeline is None:
            return replace(self, steps_from=source.shape[0] or 0)
        name, rules = graph.trace_lengths(source.timeline)
        return replace(self, steps_from=name, length_rules=tuple(rules))

    def to_onnx(self, graph: OnnxBuilder, y: str, *inputs: Any, **_: Any) -> Sequence[OnnxOutput]:
        best = graph.node("ArgMax", y, axis=2, keepdims=0)
        before = graph.node("Slice", graph.node("Pad", best, [0, 1, 0, 0]), [0], [-1], [1])
        new = graph.node("Where", graph.node("Equal", best, before), NOTHING, best)
        units = graph.node("Gather", graph.constant(["", *self.target.labels], STRING), new)
        steps = [size for size in graph.shape[:1] if size]  # an export adds a time axis that varies
        joining = "join them" if self.target.unit == "character" else "keep those that are not empty"
        return [
            OnnxOutput(
                graph.node("Softmax", y),
                "float32",
                [*steps, self.width],
                "at each step, the probability of the blank and then of each label",
            ),
            OnnxOutput(
                units, STRING, steps, f"the unit that starts at each step, or an empty string; {joining}"
            ),
        ]
