"""Choosing where a run uses the native (Numba) engine. `auto` decides by the job's size, never by timing it."""

from dataclasses import dataclass

from layers.graph import Node
from layers.kinds.boundary.spec import Input
from layers.kinds.rnn.spec import Rnn
from layers.preference import AUTO
from layers.runtime.network import Network
from trainer.config.data import AugmentConfig
from trainer.dataset.sampler import sampler_for
from trainer.job import Job

LEAST_STEPS = 1000
"""The fewest steps for which `auto` runs whole steps natively. Loading Numba and the kernels takes about a second."""
LEAST_RECURRENT_STEPS = 100_000
"""The fewest time steps, summed over all of a run's training sequences, for which `auto` runs RNNs natively.

A run of that size takes seconds, and oneDNN's threads would stall on a busy machine.
"""


@dataclass(frozen=True)
class EngineChoice:
    """Whether the native (Numba) engine runs each whole training step as one program."""

    has_native_steps: bool = False
    note: str | None = None
    """Why the steps are not native, if the user asked for that engine."""


def settle_engines(network: Network, job: Job) -> EngineChoice:
    """Decide whether the native engine runs each whole training step as one program, and set the layers' own engines.

    A layer's own engine is used outside such a program. There, native kernels are faster only for recurrent layers, so
    the other layers stop preferring them.
    """
    nodes = [node for node in network.graph.pruned() if not isinstance(node.layer, Input)]
    is_cpu = network.device.type == "cpu"
    is_asked = all(node.prefer[0] == "native" for node in nodes)
    is_large = is_cpu and all(node.prefer == AUTO for node in nodes) and job.total_steps >= LEAST_STEPS
    reason = _find_objection(network, job) if is_asked or is_large else None
    engines = {node.name: _choose_engines(node, job, is_cpu) for node in nodes}
    network.prefer(engines)
    if is_cpu and any(isinstance(node.layer, Rnn) and engines[node.name][0] == "native" for node in nodes):
        from layers.kinds.rnn.native import compile_loops

        compile_loops()
    note = f"whole steps run on tuned, since native {reason}" if reason and is_asked else None
    return EngineChoice((is_asked or is_large) and reason is None, note)


def _choose_engines(node: Node, job: Job, is_cpu: bool) -> tuple[str, ...]:
    """The engines that a layer prefers, in order, when the training step does not run as one native program."""
    if not isinstance(node.layer, Rnn):
        return tuple(name for name in node.prefer if name != "native") or node.prefer
    if node.prefer != AUTO or not is_cpu or job.config.train.precision == "64":
        return node.prefer
    sampler = sampler_for(job.dataset.splits["train"])
    lengths = sampler.steps(sampler.indices)
    length = node.shape[0] or (1 if lengths is None else lengths.mean())
    is_long = length * job.batch_size * job.total_steps >= LEAST_RECURRENT_STEPS
    # oneDNN runs one direction of an LSTM as fast.
    gains = node.layer.bidirectional or node.layer.op != "lstm"
    return ("native", "tuned", "torch") if is_long and gains else node.prefer


def _find_objection(network: Network, job: Job) -> str | None:
    """The reason why the native engine cannot run a job's whole training step as one program, or `None` if it can."""
    train, augment = job.config.train, job.config.data.augment or AugmentConfig()
    if ragged := [node for node in network.graph.pruned() if node.timeline and node.sources]:
        return f"declines {ragged[0]}: it takes no sequences of varying length"
    if train.precision != "32":
        return "computes only in float32"
    if train.trace_level or train.track_gap_nans:
        return "cannot trace its layers"
    if augment != AugmentConfig():
        return "does not augment"

    from layers.native.step import find_objection_to_steps

    return find_objection_to_steps(network)
