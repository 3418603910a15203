"""CTC's loss and both searches, against sums over all that a few steps could hold."""

import math
from collections import defaultdict
from itertools import groupby, product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from layers.declarations import parse_layers
from layers.kinds.boundary.spec import Input
from layers.runtime.batch import Batch, Steps
from layers.runtime.heads import find_trained_outputs
from layers.runtime.network import Network
from layers.tasks.sequence.alignments import compute_ctc_losses, search_alignments
from layers.tasks.sequence.target import SequenceTarget
from layers.wiring import wire

CPU = torch.device("cpu")
SEEDS = st.integers(0, 2**31)


def draw_steps(seed, steps):
    return (
        (2 * torch.randn(1, steps, 3, generator=torch.Generator().manual_seed(seed))).double().log_softmax(2)
    )


def collapse(path):
    return tuple(code for code, _ in groupby(path) if code)


def sum_alignments(log_probabilities):
    totals = defaultdict(float)
    for path in product(range(3), repeat=len(log_probabilities)):
        totals[collapse(path)] += math.exp(
            sum(step[code] for step, code in zip(log_probabilities, path, strict=True))
        )
    return totals


@given(SEEDS, st.integers(0, 5), st.lists(st.integers(1, 2), max_size=4))
@settings(max_examples=60)
def test_the_ctc_loss_is_the_sum_over_all_alignments_whatever_the_padding(seed, length, text):
    steps = draw_steps(seed, 6)
    loss = compute_ctc_losses(steps, torch.tensor([length]), torch.tensor([[*text, 0, 0]]))
    assert math.exp(-loss) == pytest.approx(
        sum_alignments(steps[0, :length].tolist())[tuple(text)], abs=1e-12
    )


@given(SEEDS, st.integers(0, 5))
@settings(max_examples=40)
def test_a_ctc_beam_of_1_is_greedy_and_a_wide_one_finds_the_likeliest_text(seed, length):
    steps = draw_steps(seed, 6)
    totals = sum_alignments(steps[0, :length].tolist())
    greedy, best = (
        tuple(search_alignments(steps, torch.tensor([length]), beam)[0].tolist()) for beam in (1, 64)
    )
    assert greedy == collapse(steps[0, :length].argmax(1).tolist())
    assert best == max(totals, key=totals.get)


CONSULT = {"type": "attention", "from": ["inner", "memory"], "heads": 2}
DECODERS = {
    "recurrent": [{"type": "rnn", "name": "inner", "hidden_size": 6, "num_layers": 2}, CONSULT],
    "transformer": ["position", {"type": "attention", "name": "inner", "causal": True, "heads": 2}, CONSULT],
    "convolutional": [{"type": "conv1d", "name": "inner", "filters": 6, "padding": "causal"}, CONSULT],
}
MAX_LENGTH = 3


class RandomDecoder:
    """An untrained network with large weights, which writes up to three of two units."""

    def __init__(self, layers, seed):
        torch.manual_seed(seed)
        decoder = {
            "type": "decoder",
            "from": ["memory", "extra"],
            "size": 6,
            "max_length": MAX_LENGTH,
            "layers": layers,
        }
        stack = [{"type": "dense", "name": "memory", "from": "x", "units": 4}, decoder, "head"]
        inputs = {"x": Input(shape=[None, 3]), "extra": Input(shape=[2])}
        graph = wire(parse_layers(stack), inputs, {"y": SequenceTarget("sequence", ("a", "b"))})
        self.network = Network(graph, torch.float64).requires_grad_(False)
        for weight in self.network.parameters():
            weight.normal_()
        self.network.weights("head")["weight"].mul_(0.1)
        self.output = find_trained_outputs(self.network)["y"]
        self.samples = [(torch.randn(length, 3), torch.randn(2)) for length in (4, 0, 1, 7, 2, 3)]

    def run(self, samples, prefix):
        steps, extras = zip(*samples, strict=True)
        inputs = {
            "x": torch.cat(steps)[:, None],
            "extra": torch.stack(extras),
            "y.prefix": torch.tensor([0, *prefix] * len(samples))[:, None],
        }
        lengths = {"x": list(map(len, steps)), "y.prefix": [1 + len(prefix)] * len(samples)}
        batch = Batch(
            len(samples), inputs, {name: Steps(torch.tensor(each), CPU) for name, each in lengths.items()}
        )
        return batch, *self.network.run_with_steps(batch)

    def search(self, beam):
        found = self.output.infer(*self.run(self.samples, []), beam).entries
        return [tuple(int(code) for code in row[1:] if code) for row in found], found[:, 0].tolist()

    def read_anew(self, sample, text):
        """The probabilities after each prefix of a text, with no carried state and no other sample."""
        return self.run([sample], text)[1]["head"][:, 0].softmax(1)

    def write_greedily(self, sample):
        text = ()
        while len(text) < MAX_LENGTH and (code := int(self.read_anew(sample, text)[-1].argmax())):
            text += (code,)
        return text

    def chance(self, sample, text):
        return float(self.read_anew(sample, text)[range(len(text) + 1), [*text, 0]].prod())


@pytest.mark.parametrize("kind", DECODERS)
def test_a_beam_of_1_is_greedy_and_a_wide_one_finds_the_likeliest_text(kind):
    every_text = [text for length in range(MAX_LENGTH + 1) for text in product((1, 2), repeat=length)]
    written = set()
    for seed in range(4):
        model = RandomDecoder(DECODERS[kind], seed)
        greedy, confidences = model.search(beam=1)
        assert greedy == list(map(model.write_greedily, model.samples))
        assert confidences == pytest.approx(list(map(model.chance, model.samples, greedy)))
        likeliest = [max(every_text, key=lambda text: model.chance(each, text)) for each in model.samples]
        assert model.search(beam=30)[0] == likeliest
        written |= set(zip(greedy, likeliest, strict=True))
    assert len({len(one) for one, _ in written}) > 1
    assert any(one != other for one, other in written)
