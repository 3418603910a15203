import pytest
import torch

from layers import Mode, scoped_mode
from layers.base import KINDS
from layers.runtime.batch import Batch, Steps
from layers.runtime.network import Network
from layers.runtime.parity import LENGTHS, compare_layers, compare_whole, draw_batch
from tests.layers.cases import CASES

CPU = torch.device("cpu")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
ENGINES = [
    ("torch", "cpu"),
    ("tuned", "cpu"),
    ("native", "cpu"),
    pytest.param("tuned", "cuda", marks=needs_cuda),
    pytest.param("cudnn", "cuda", marks=needs_cuda),
]


def test_every_kind_that_computes_has_examples():
    without = {name for name, kind in KINDS.items() if KINDS.is_built_in(kind) and not kind.examples}
    assert without == {
        "input",
        "output",
        "head",
        "features",
        "ensemble",
        "decoder",
        "shared",
        "module",
        "pretrained",
        "window",
        "column_effects",
        "forecast_head",
        "pretrained_forecast",
    }  # these need company


@pytest.mark.parametrize(("engine", "device"), ENGINES)
def test_engines_agree_with_the_reference(engine, device):
    disagreements = []
    for case in CASES:
        graph, place = case.graph(engine), torch.device(device)
        comparisons = [*compare_layers(graph, torch.float32, place), compare_whole(graph, place)]
        assert len(comparisons) > 1, f"{case} has no reference kernel"
        disagreements += [(str(case), each) for each in comparisons if not each.agrees]
    assert not disagreements


def has_true_gradient(case):
    """Rounding has a straight-through gradient, and a partial blend has CNTK's approximation."""
    return case.shapes and case.kind.type_name != "fake_quantize" and not case.options.get("blend")


@pytest.mark.parametrize("case", list(filter(has_true_gradient, CASES)), ids=str)
def test_the_reference_passes_finite_differences(case):
    torch.manual_seed(0)
    network = Network(case.graph("reference"), torch.float64)
    batch, start = draw_batch(network, positive=case.options.get("function") == "sqrt"), network.snapshot()
    leaves = [tensor for tensor in (*batch.inputs.values(), *network.parameters()) if tensor.requires_grad]

    def run(*_):  # gradcheck nudges the leaves in place
        torch.manual_seed(1)
        for name, tensors in start.items():
            network.load_weights(name, **{key: value for key, value in tensors.items() if "running" in key})
        with scoped_mode(network, Mode.TRAINING):
            return tuple(network.run(batch).values())

    assert not leaves or torch.autograd.gradcheck(run, leaves, fast_mode=True, check_undefined_grad=False)


@pytest.mark.parametrize("engine", ["reference", "torch", "tuned", "native"])
@pytest.mark.parametrize("neighbours", [[200], [0, 9], [1] * 60 + [900]], ids=["long", "empty", "outlier"])
def test_a_sequence_gives_the_same_alone_and_beside_others(engine, neighbours):
    """The padding is NaN throughout, so a layer that let any of it in would fail too."""
    for case in [case for case in CASES if case.is_ragged]:
        torch.manual_seed(0)
        network = Network(case.graph(engine))
        network.environment.track_gap_nans = True
        drawn = draw_batch(network, positive=True)

        def first_output(lengths, drawn=drawn, network=network):
            inputs = {
                name: x.detach()[torch.arange(sum(lengths) if name in drawn.steps else len(lengths)) % len(x)]
                for name, x in drawn.inputs.items()
            }
            steps = dict.fromkeys(drawn.steps, Steps(torch.tensor(lengths), CPU))
            with torch.no_grad():
                return network.run(Batch(len(lengths), inputs, steps))["it"]

        alone = first_output([LENGTHS[0]])
        beside = first_output([LENGTHS[0], *neighbours])[: len(alone)]
        torch.testing.assert_close(
            beside, alone, atol=1e-5, rtol=1e-5, msg=lambda text, case=case: f"{case}: {text}"
        )
