import json
from argparse import Namespace
from typing import TYPE_CHECKING, Any

from trainer.commands.arguments import run_file_and_overrides
from trainer.config import yaml_text
from trainer.config.composition import compose

if TYPE_CHECKING:
    from layers.graph import Graph
    from trainer.job import Job


def run(arguments: Namespace) -> None:
    composition = compose(*run_file_and_overrides(arguments.words))
    if arguments.cfg:
        print(yaml_text.dump(composition.config.to_dict()), end="")
        return

    from trainer.display.console import Console
    from trainer.display.summary import show_data, show_network
    from trainer.job import checked_graph

    graph, job = checked_graph(composition)
    if arguments.json:
        print(json.dumps(_description(graph, job), ensure_ascii=False))
        return
    console = Console()
    if job:
        show_data(console, job.dataset, every_name=True)
    show_network(
        console,
        graph,
        {node.name: ", ".join(node.prefer) for node in graph if node.layer.type_name != "input"},
    )
    console.notes(job.notes() if job else [])
    console.say("No mistakes found.", "green")


def _description(graph: "Graph", job: "Job | None") -> dict[str, Any]:
    layers = [
        {
            "name": node.name,
            "type": node.layer.type_name,
            "from": node.sources,
            "shape": node.shape,
            "parameters": node.parameter_count,
            "engines": node.prefer,
        }
        for node in graph
    ]
    return {
        "fields": job.dataset.encoding.treatments() if job else {},
        "rows": {name: len(split) for name, split in job.dataset.splits.items()} if job else {},
        "layers": layers,
        "parameters": graph.parameter_count,
        "notes": job.notes() if job else [],
    }
