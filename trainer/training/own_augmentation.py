"""`data.augment.own`: calling a user's augmentations on a training batch, and checking what they give."""

import random
from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from layers.errors import InputError, filed_under
from layers.graph import Graph
from layers.runtime.batch import Batch, Steps
from trainer.config.data import OwnAugmentation
from trainer.config.run import RunConfig
from trainer.dataset.encoding import Encoding
from trainer.job.own_code import (
    OWN_AUGMENTATIONS,
    AugmentedField,
    find_augmented_fields,
    list_own_augmentations,
)

NUMPY_SEEDS = 2**32
BRIGHTEST_BYTE = 255


class OwnChange:
    """One of the user's augmentations, applied to one input or column."""

    def __init__(
        self, function: Any, code: OwnAugmentation, index: int, field: AugmentedField, graph: Graph
    ) -> None:
        self.function = function
        self.code = code
        self.field = field
        self._key = (*OWN_AUGMENTATIONS, index)
        self._levels = None if field.levels is None else torch.tensor(field.levels)
        self._is_whole = field.features == slice(None)
        self._may_change_lengths = self._is_whole and not _shares_steps(field.input, graph)

    @torch.no_grad()
    def apply(
        self, inputs: MutableMapping[str, Tensor], steps: MutableMapping[str, Steps], original: Batch
    ) -> None:
        """Replace the input in `inputs`, and its lengths in `steps`. `original` is the batch before any augmentation.

        The user's code gets a copy, which it may change in place. Codes are int64, and bytes become floats from 0 to 1.
        """
        name, features = self.field.input, self.field.features
        whole = inputs[name]
        if self._levels is not None:
            whole = whole.long()
        elif not whole.is_floating_point():
            whole = whole.float()
        is_bytes = self._levels is None and original.inputs[name].dtype == torch.uint8
        values = whole[..., features] / BRIGHTEST_BYTE if is_bytes else whole[..., features].clone()
        if isinstance(self.function, nn.Module):
            self.function.to(values.device)
        with _seeding_other_generators(int(torch.randint(NUMPY_SEEDS, ()))):
            if name in steps:
                changed, steps[name] = self._change_sequences(values, steps[name])
            elif self.code.per_sample:
                changed = torch.stack([self._call(sample) for sample in values])
            else:
                changed = self._call(values)
        self._check_codes(changed)
        if is_bytes:
            changed = changed * BRIGHTEST_BYTE
        inputs[name] = (
            changed if self._is_whole else whole.slice_scatter(changed, -1, features.start, features.stop)
        )

    def _change_sequences(self, packed: Tensor, steps: Steps) -> tuple[Tensor, Steps]:
        """Call the user's code for each sequence that is not empty, so that it never meets padding."""

        def change(sequence: Tensor) -> Tensor:
            return (
                self._call(sequence, time_axis=0)
                if self.code.per_sample
                else self._call(sequence[None], time_axis=1)[0]
            )

        sequences = [
            change(each) if len(each) else each for each in packed.squeeze(1).split(steps.lengths.tolist())
        ]
        lengths = steps.lengths.new_tensor([len(each) for each in sequences])
        return torch.cat(sequences).unsqueeze(1), Steps(lengths, steps.device)

    def _call(self, values: Tensor, time_axis: int | None = None) -> Tensor:
        """Call the user's code, and give its result with the type and on the device of `values`."""
        shape = tuple(values.shape)
        result = self.function(values)
        if isinstance(result, np.ndarray):
            result = torch.from_numpy(result.copy())  # torch refuses the negative strides of a flipped array
        if not isinstance(result, Tensor):
            raise self._make_error(f"gave a {type(result).__name__}", "return the changed tensor")
        self._check_shape(shape, tuple(result.shape), time_axis)
        if self._levels is not None and result.is_floating_point():
            fix = "return integers, with 0 for an unknown value, or name an `input` of numbers"
            raise self._make_error("gave floats in place of the codes of categories or tokens", fix)
        return result.to(values)

    def _check_shape(self, given: tuple[int, ...], found: tuple[int, ...], time_axis: int | None) -> None:
        if found == given:
            return
        fix = "return the shape that it is given"
        if time_axis is not None and len(found) == len(given):
            differing = [axis for axis, size in enumerate(found) if size != given[axis]]
            if differing == [time_axis]:
                if self._may_change_lengths:
                    return
                fix = "keep the number of steps, since a target or another field has the same steps"
        raise self._make_error(f"turned the shape {given} into {found}", fix)

    def _check_codes(self, codes: Tensor) -> None:
        if self._levels is None:
            return
        levels = self._levels.to(codes.device).expand(codes.shape)
        if (is_outside := (codes < 0) | (codes >= levels)).any():
            fix = f"give codes from 0, which is the unknown value, to {int(levels[is_outside][0]) - 1}"
            raise self._make_error(f"gave {int(codes[is_outside][0])}, the code of no category or token", fix)

    def _make_error(self, problem: str, fix: str) -> InputError:
        return InputError(f"on `{self.field.name}`, `{self.code.target}` {problem}", fix=fix, key=self._key)


def build_own_changes(config: RunConfig, encoding: Encoding, graph: Graph) -> list[OwnChange]:
    """Build the augmentations that a run file names. What they draw as they are made follows from its seed."""
    changes = []
    for index, code in enumerate(list_own_augmentations(config)):
        with filed_under(*OWN_AUGMENTATIONS, index):
            function = _build(code, f"data.augment.own.{index}", (config.train.seed + index) % NUMPY_SEEDS)
            fields = find_augmented_fields(code, encoding)
        changes += [OwnChange(function, code, index, field, graph) for field in fields]
    return changes


def _build(code: OwnAugmentation, setting: str, seed: int) -> Any:
    code.locate()  # only its first import in a process could draw numbers
    with torch.random.fork_rng(devices=[]), _seeding_other_generators(seed):
        torch.default_generator.manual_seed(seed)
        function = code.callable(setting)
    if not callable(function):
        fix = "name a function of a tensor, a `torch.nn.Module`, or a class with `__call__`"
        raise InputError(f"`{code.target}` made a {type(function).__name__}, which cannot be called", fix=fix)
    if isinstance(function, nn.Module) and any(each.requires_grad for each in function.parameters()):
        problem = f"the augmentation `{code.target}` has parameters, which would be neither trained nor saved"
        raise InputError(problem, fix="freeze them with `requires_grad_(False)`, or make it a `module` layer")
    return function


def _shares_steps(name: str, graph: Graph) -> bool:
    """Whether a target or another input has a value for each step of the input `name`."""
    timeline = graph[name].timeline
    return any(each.timeline == timeline or each.source == name for each in graph.targets.values()) or any(
        node.timeline == timeline and node.name != name for node in graph if not node.sources
    )


@contextmanager
def _seeding_other_generators(seed: int) -> Iterator[None]:
    """Within the block, NumPy's and Python's global generators follow from `seed`. Their states return afterwards."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    np.random.seed(seed)
    random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(numpy_state)
        random.setstate(python_state)
