"""The commands that help to write a run file. None of them needs torch."""

import json
import textwrap
from argparse import Namespace
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from layers.base import KINDS
from layers.declarations import kind_called
from layers.discovery import load_installed_plugins
from layers.errors import InputError
from layers.export import manual
from trainer.cli.arguments import find_run_file_and_overrides, parse_data_source
from trainer.cli.inspection import asks_to_inspect, show_composition
from trainer.config.composition import Composer, compose
from trainer.config.overrides import PATH_KEYS, Override, parse_override
from trainer.config.schema import build_run_file_schema
from trainer.streams import print_json

if TYPE_CHECKING:
    from layers.graph import Graph
    from trainer.job import Job


def init(arguments: Namespace) -> None:
    source = parse_data_source(arguments.data)
    given = [Override("data.train", source, f"DATA {arguments.data}")]
    if targets := [name.replace("${", r"\${") for name in arguments.target]:
        given.append(Override("data.target", targets, "--target"))
    given += map(parse_override, arguments.overrides)
    if arguments.horizon is not None:
        given = _add_forecast(given, arguments.horizon, f"DATA {arguments.data}")
    composition = Composer(None).compose(given)

    from trainer.job.preparation import prepare
    from trainer.readers.sources import infer_settings
    from trainer.terminal.run_file import format_run_file

    data = composition.config.data
    inferred = infer_settings(data.clone(train=source))
    if not (data.target or data.implies_target or inferred.target):
        raise InputError("nothing says what to predict", fix="add --target NAME")
    paths = [each for each in given if each.key.startswith(PATH_KEYS)]
    paths += [
        Override(f"data.{split}", each, f"DATA {arguments.data}") for split, each in inferred.splits.items()
    ]
    job = prepare(composition)
    if proposed := _propose_overrides(job, {each.key for each in given}):
        job = prepare(Composer(None).compose([*given, *proposed]))
    print(format_run_file(job, paths))


def _propose_overrides(job: "Job", given: Collection[str]) -> list[Override]:
    """Propose settings that suit the data but are not defaults: options of the heads, and an id column.

    Keys in `given` are the user's own choices, and get no proposal.
    """
    from trainer.dataset.loading import loader_for
    from trainer.dataset.row_loader import RowLoader
    from trainer.job.suggestions import suggest_overrides
    from trainer.readers.tables.learning import choose_identifier

    values = {key: each.value for key, each in suggest_overrides(job.graph, job.dataset).items()}
    data = job.config.data
    takes_id = data.id is None and data.sequence is None and isinstance(loader_for(data), RowLoader)
    if takes_id and (name := choose_identifier(job.columns_left_out())):
        values["data.id"] = name.replace("${", r"\${")
    return [Override(key, value, "stackfit init") for key, value in values.items() if key not in given]


def _add_forecast(given: list[Override], horizon: int, place: str) -> list[Override]:
    """Add a `data.forecast` section to the overrides, finding any time or id column that they do not name."""
    from trainer.tasks.forecast.series.columns import find_series_columns

    prefix = "data.forecast."
    named = {each.key.removeprefix(prefix): each.value for each in given if each.key.startswith(prefix)}
    plain = [each for each in given if not each.key.startswith(prefix)]
    found = find_series_columns(
        Composer(None).compose(plain).config.data, named.get("time"), has_id="id" in named
    )
    section = [Override("data.forecast", found, place), Override(f"{prefix}horizon", horizon, "--horizon")]
    return [*plain, *section, *(each for each in given if each not in plain)]


def check(arguments: Namespace) -> None:
    path, words = find_run_file_and_overrides(arguments)
    if asks_to_inspect(arguments):
        show_composition(arguments, Composer(path, arguments.config_dir), words)
        return
    composition = compose(path, words, arguments.config_dir)

    from trainer.job.preparation import check_network
    from trainer.terminal.console import Console
    from trainer.terminal.summary import show_data, show_network

    graph, job = check_network(composition)
    if arguments.json:
        print_json(_describe_network(graph, job))
        return
    console = Console()
    if job:
        show_data(console, job.dataset, every_name=True)
    show_network(
        console,
        graph,
        {node.name: ", ".join(node.prefer) for node in graph if node.layer.type_name != "input"},
    )
    console.show_notes(job.notes() if job else [])
    console.say("No mistakes found.", "green")


def _describe_network(graph: "Graph", job: "Job | None") -> dict[str, Any]:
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
        "split": job.dataset.split_reason if job else None,
        "layers": layers,
        "parameters": graph.parameter_count,
        "notes": job.notes() if job else [],
    }


def layers(arguments: Namespace) -> None:
    if arguments.type is not None:
        print(manual.as_text(kind_called(arguments.type)))
        return
    load_installed_plugins()
    margin = max(map(len, KINDS)) + 2
    for name, kind in KINDS.items():
        shorthands = f" Also written {', '.join(kind.shorthands())}." if kind.shorthands() else ""
        lines = textwrap.wrap(manual.summary(kind) + shorthands, manual.WIDTH - margin)
        print(name.ljust(margin) + f"\n{' ' * margin}".join(lines))
    print("\n`stackfit layers TYPE` describes one, with its options.")


def schema(arguments: Namespace) -> None:
    load_installed_plugins()
    print(json.dumps(build_run_file_schema(), indent=2, allow_nan=False))
