"""`stackfit verify`: compare each layer's engine with the reference, in values and gradients."""

from argparse import Namespace

from trainer.cli.arguments import find_run_file_and_overrides
from trainer.config.composition import compose
from trainer.errors import RunError
from trainer.figures.blocks import TextTable
from trainer.terminal.console import Console


def verify(arguments: Namespace) -> None:
    composition = compose(*find_run_file_and_overrides(arguments), arguments.config_dir)

    from trainer.job.preparation import check_network

    graph, _ = check_network(composition)

    from layers.errors import listing
    from layers.preference import AUTO
    from layers.runtime.parity import TOLERANCE, compare_layers, compare_program, compare_whole
    from trainer.inference.hardware import make_network
    from trainer.terminal.training import describe_fallbacks

    with composition.places.locate_mistakes():
        network = make_network(graph, composition.config.train)
    results = [*compare_layers(graph, network.dtype, network.device), compare_whole(graph, network.device)]
    may_be_native = all(node.prefer[0] == "native" or node.prefer == AUTO for node in graph)
    if may_be_native and network.device.type == "cpu":
        results += filter(None, [compare_program(graph)])
    rows = [
        (
            each.name,
            each.engine,
            "ok" if each.agrees else "FAILED",
            f"{each.value_error:.1e}",
            f"{each.gradient_error:.1e}",
        )
        for each in results
    ]
    console = Console()
    header = ("layer", "engine", "result", "value error", "gradient error")
    console.show_table(TextTable("Differences", "", header, rows, text_columns=3))
    console.show_notes(describe_fallbacks(network))
    compared = {each.name for each in results}
    if unchecked := [node.name for node in graph.pruned() if node.sources and node.name not in compared]:
        console.show_notes([f"there is no reference kernel to compare {listing(unchecked)} with"])
    if failed := [each.name for each in results if not each.agrees]:
        problem = f"the relative difference from the reference is over {TOLERANCE:g} for {listing(failed)}"
        raise RunError(problem, "give such a layer another engine, as in `engine: torch`, until it is mended")
    console.say(f"Values and gradients agree with the reference to within {TOLERANCE:g}.", "green")
