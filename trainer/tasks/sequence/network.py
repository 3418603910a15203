"""The default network for sequence targets: CTC along one sound or picture, and otherwise a decoder with attention."""

from collections.abc import Sequence
from typing import Any

from layers.errors import InputError
from layers.shapes import is_ragged
from trainer.config.groups import load_packaged
from trainer.inputs.abilities import ChangesLengths, HasDefaultModel, HasVocabulary
from trainer.inputs.base import InputEncoder, Layers
from trainer.tasks.base import TargetEncoder
from trainer.tasks.recipe import Recipe

CTC_HEAD = {"type": "head", "loss": "ctc"}


def _list_sequences(inputs: Sequence[InputEncoder]) -> list[InputEncoder]:
    return [each for each in inputs if is_ragged(tuple(each.signature().shape or ()))]


def suits_ctc(inputs: Sequence[InputEncoder]) -> bool:
    """Whether the only sequence among the inputs is a sound or a picture, whose order a transcript follows."""
    sequences = _list_sequences(inputs)
    return len(sequences) == 1 and isinstance(sequences[0], ChangesLengths)


def choose_recipe(target: str, *, uses_ctc: bool) -> Recipe:
    """The epoch is chosen by the error rate, which goes on falling after the validation loss has begun to rise.

    There is no early stop, since CTC writes nothing at all in its first epochs.
    """
    train = {"monitor": f"{target}.error_rate", "patience": None, "clip_norm": 1.0}
    return Recipe(
        largest_batch=8 if uses_ctc else 64,
        most_epochs=60,
        steps=4000 if uses_ctc else 7000,
        augmentation={"unknown": 0.0},
        train=train,
        optimizer={"lr": 0.004 if uses_ctc else 0.005, "weight_decay": 0.05},
    )


def build_sequence_network(
    inputs: Sequence[InputEncoder],
    targets: Sequence[str],
    others: Sequence[TargetEncoder],
    *,
    is_pretrained: bool,
) -> Layers:
    """Encode each input, and write the `targets` from all of them. `others` are the targets of other kinds."""
    packaged: Layers = load_packaged("network", "seq2seq")["layers"]
    *text_layers, decoder, head = packaged

    def encode(encoder: InputEncoder) -> Layers:
        if (
            is_pretrained
            and isinstance(encoder, HasDefaultModel)
            and (published := encoder.pretrained_layers())
        ):
            return [published[0] | {"output": "steps"}, text_layers[-1]]
        if isinstance(encoder, HasVocabulary):
            return text_layers
        return encoder.default_layers()[:-1] if encoder in sequences else encoder.default_layers()

    sequences, uses_ctc = _list_sequences(inputs), suits_ctc(inputs)
    if len(inputs) == len(targets) == 1 and not others:
        if uses_ctc:
            return [*encode(inputs[0]), CTC_HEAD]
        if isinstance(inputs[0], HasVocabulary):
            return [*encode(inputs[0]), decoder, head]

    names = {each.name: f"{each.name.replace('.', '_')}_encoder" for each in inputs if not each.is_table_part}
    layers: Layers = [
        {"type": "block", "name": names[each.name], "from": each.name, "layers": encode(each)}
        for each in inputs
        if each.name in names
    ]
    memories = [names[each.name] for each in sequences]
    vectors = [name for name in names.values() if name not in memories]
    vectors += ["features"] if len(names) < len(inputs) else []
    for index, target in enumerate(targets):
        if uses_ctc:
            layers += _join_at_each_step(memories[0], vectors) if vectors and not index else []
            layers.append(CTC_HEAD | {"target": target})
        else:
            own = {
                "from": [*memories, *vectors],
                "target": target,
                "layers": _attend_to(memories, decoder["layers"]),
            }
            layers += [decoder | own, head | {"target": target}]
    return [*layers, *_predict_others(others, memories, vectors)]


def _join_at_each_step(steps: str, vectors: Sequence[str]) -> Layers:
    return [
        {"type": "concat", "name": "vectors", "from": list(vectors)},
        {"type": "reshape", "name": "at_each_step", "shape": [1, -1]},
        {"type": "concat", "from": [steps, "at_each_step"]},
        {"type": "dense", "name": "hidden", "units": 256},
        "relu",
    ]


def _attend_to(memories: Sequence[str], layers: list[dict[str, Any]]) -> Layers:
    """Adapt the packaged decoder's layers to any number of encoders: each gets an attention layer of its own."""
    reader, attention, *rest = layers
    contexts = {f"{attention['name']}_{index}": memory for index, memory in enumerate(memories, 1)}
    attentions = [
        attention | {"name": name, "from": [reader["name"], memory]} for name, memory in contexts.items()
    ]
    joined = [
        each | {"from": [each["from"][0], *contexts]} if each["type"] == "concat" else each for each in rest
    ]
    return [reader, *attentions, *joined]


def _predict_others(
    others: Sequence[TargetEncoder], memories: Sequence[str], vectors: Sequence[str]
) -> Layers:
    """Give the targets that have one value for each sample a head on the pooled encoders."""
    if not others:
        return []
    if stepwise := [each.name for each in others if each.timeline]:
        problem = f"there is no default network for the tags `{stepwise[0]}` beside a sequence"
        raise InputError(problem, fix="write `network.layers`, or train a model for each")
    pools = [{"type": "global_pool", "name": f"{name}_pooled", "from": name} for name in memories]
    joined = {"type": "concat", "name": "pooled", "from": [*(each["name"] for each in pools), *vectors]}
    return [*pools, joined, "head"]
