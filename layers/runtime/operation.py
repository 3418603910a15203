"""One node bound to its engine and its weights."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from layers.base import KINDS, Layer, ReadsSeparateSequences
from layers.runtime.batch import Steps
from layers.runtime.engines import Call, Choice
from layers.runtime.guards import GuardedKernel
from layers.shapes import is_ragged

Weights = Mapping[str, Tensor]


class Operation:
    """One layer, ready to run on packed inputs. It pads them only if the layer spans time."""

    def __init__(
        self,
        call: Call[Layer],
        choice: Choice,
        weights: Callable[[], Weights],
        timelines: Sequence[str | None],
    ) -> None:
        """`timelines` names, for each input that is ragged, the sequence whose lengths it has."""
        node, timeline = call.node, next(filter(None, timelines), None)
        self.input_timelines = timelines
        self.call = call
        self.node = node
        self.choice = choice
        self.kernel = choice.kernel if KINDS.is_built_in(type(node.layer)) else GuardedKernel(choice.kernel)
        self.weights = weights
        self.timeline = timeline
        self.spans_time = timeline is not None and (
            node.timeline != timeline or node.layer.spans_time(*node.input_shapes)
        )

    @property
    def is_fixed(self) -> bool:
        """Whether all the layer's weights are frozen, and always were. A callback may thaw them during training."""
        if self.node.owner.name in self.call.environment.thawed:
            return False
        return not any(tensor.requires_grad for tensor in self.weights().values())

    def __call__(self, inputs: Sequence[Tensor], timelines: dict[str, Steps], size: int) -> Tensor:
        """Run on packed inputs, adding the output's lengths to `timelines` if they are new."""
        if self.timeline is None:
            y = self._run(self.call, inputs)
            return y if inputs else y.expand(size, *y.shape)
        if isinstance(self.node.layer, ReadsSeparateSequences):
            return self._run_separate(inputs, timelines)
        steps = timelines[self.timeline].to(self.call.device)
        if not self.spans_time:
            pairs = zip(inputs, self.node.input_shapes, strict=True)
            return self._run(self.call, [x if is_ragged(shape) else x[steps.owners] for x, shape in pairs])
        if getattr(self.kernel, "takes_packed", False):
            return self._run(replace(self.call, steps=steps), inputs)
        if self.node.timeline not in (None, self.timeline):
            timelines[self.node.name] = self._output_steps(steps)
        return self._run_padded(inputs, steps)

    def _run(self, call: Call[Layer], inputs: Sequence[Tensor]) -> Tensor:
        weights = self.weights()
        if self.choice.engine != "reference":
            return self.kernel(call, *inputs, **weights)
        widened = {
            name: tensor.to(call.device, call.dtype if tensor.is_floating_point() else None)
            for name, tensor in weights.items()
        }
        y = self.kernel(call, *inputs, **widened)
        for name, param in self.node.params.items():
            if param.role != "learnt" and call.updating and widened[name] is not weights[name]:
                weights[name].data.copy_(widened[name])  # another use may have saved it for the backward pass
        return y

    def _output_steps(self, steps: Steps) -> Steps:
        return (
            steps if self.node.timeline == self.timeline else steps.resampled(*self.node.layer.length_rule())
        )

    @property
    def _gap_value(self) -> float:
        return math.nan if self.call.environment.track_gap_nans else 0.0

    def _run_separate(self, inputs: Sequence[Tensor], timelines: Mapping[str, Steps]) -> Tensor:
        """Pad each input by its own lengths."""
        steps = [
            None if name is None else timelines[name].to(self.call.device) for name in self.input_timelines
        ]
        padded = [
            x if own is None else own.pad(x, self._gap_value) for x, own in zip(inputs, steps, strict=True)
        ]
        y = self._run(replace(self.call, steps=steps[0], input_steps=steps), padded)
        return y if self.node.timeline is None or steps[0] is None else steps[0].pack(y)

    def _run_padded(self, inputs: Sequence[Tensor], steps: Steps) -> Tensor:
        if steps.is_mostly_padding:
            is_long = steps.lengths * 2 > steps.lengths.max()
            if is_long.any() and not is_long.all():
                return self._run_apart(inputs, steps, is_long.to(steps.device))
        pairs = zip(inputs, self.node.input_shapes, strict=True)
        y = self._run(
            replace(self.call, steps=steps),
            [steps.pad(x, self._gap_value) if is_ragged(s) else x for x, s in pairs],
        )
        return y if self.node.timeline is None else self._output_steps(steps).pack(y)

    def _run_apart(self, inputs: Sequence[Tensor], steps: Steps, is_long: Tensor) -> Tensor:
        """Run the long and the short sequences separately, so that one outlier does not widen them all."""
        outputs = []
        for chosen in (is_long, ~is_long):
            pairs = zip(inputs, self.node.input_shapes, strict=True)
            part = [x[chosen[steps.owners] if is_ragged(shape) else chosen] for x, shape in pairs]
            outputs.append(self._run_padded(part, Steps(steps.lengths[chosen.cpu()], steps.device)))
        row_is_long = is_long if self.node.timeline is None else is_long[self._output_steps(steps).owners]
        return torch.cat(outputs)[(~row_is_long).argsort(stable=True).argsort()]
