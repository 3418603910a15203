"""`stackfit draw`: a network's graph as Graphviz text or as an SVG."""

import shutil
import subprocess
from argparse import Namespace
from pathlib import Path

from layers.errors import InputError
from layers.export.dot import to_dot
from layers.graph import Graph
from trainer.cli.arguments import (
    find_run_file_and_overrides,
    split_paths_and_overrides,
)
from trainer.config.composition import adapt_for_inference, compose
from trainer.config.run import RunConfig
from trainer.errors import RunError
from trainer.job import build_graph
from trainer.job.preparation import check_network
from trainer.storage import atomic
from trainer.storage.checkpoint import Checkpoint
from trainer.storage.folders import checkpoint_path
from trainer.storage.outputs import list_data_files, require_replaceable, require_unclaimed
from trainer.storage.written import record_output
from trainer.terminal.console import Console


def draw(arguments: Namespace) -> None:
    out: Path = arguments.out
    is_picture = _is_picture(out)
    graph, config, files = _read_graph(arguments)
    require_unclaimed(out, [*files, *list_data_files([config])])
    require_replaceable(out, overwrite=arguments.overwrite)
    dot = _draw_optimized(graph, config) if arguments.optimized else to_dot(graph)
    atomic.write(out, _render_svg(dot) if is_picture else dot)
    record_output(out)
    Console().say(f"Wrote {out}")


def _is_picture(out: Path) -> bool:
    """Whether `out` asks for an SVG, not Graphviz text. Rejects other suffixes, and an SVG without Graphviz."""
    suffix = out.suffix.lower()
    if suffix not in (".dot", ".svg"):
        raise InputError(f"cannot draw into {out}", fix="end the name with .dot or .svg")
    if suffix == ".svg" and shutil.which("dot") is None:
        fix = f"install Graphviz, or write the graph as text with `--out {out.with_suffix('.dot')}`"
        raise InputError("an SVG needs Graphviz, whose `dot` is not on the PATH", fix=fix)
    return suffix == ".svg"


def _read_graph(arguments: Namespace) -> tuple[Graph, RunConfig, list[Path]]:
    """Load the model or run file that the arguments name. Give its graph, its config and the files that were read."""
    paths, overrides = split_paths_and_overrides(arguments.words)
    if len(paths) == 1 and (paths[0].is_dir() or paths[0].suffix.lower() == ".ckpt"):
        path = checkpoint_path(paths[0])
        checkpoint = Checkpoint.read(path)
        config = adapt_for_inference(checkpoint.config, overrides)
        config = config.model_copy(update={"train": config.train.clone(accelerator="auto")})
        return build_graph(config, checkpoint.encoding), config, [path]
    run_file, overrides = find_run_file_and_overrides(arguments)
    composition = compose(run_file, overrides, arguments.config_dir)
    return check_network(composition)[0], composition.config, [run_file] if run_file else []


def _draw_optimized(graph: Graph, config: RunConfig) -> str:
    """Draw the graph as it runs at inference: after the optimising passes, and with each layer's engine."""
    from trainer.inference.hardware import make_network

    plan = make_network(graph, config.train).plan_for(training=False)
    return to_dot(plan.graph, {each.node.name: each.choice.engine for each in plan.operations})


def _render_svg(dot: str) -> bytes:
    result = subprocess.run(["dot", "-Tsvg"], input=dot.encode(), capture_output=True, check=False)
    if result.returncode:
        reason = result.stderr.decode(errors="replace").strip()
        raise RunError(f"Graphviz failed: {reason}", "write a .dot file, which needs no Graphviz")
    return result.stdout
