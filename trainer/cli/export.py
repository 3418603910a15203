"""`stackfit export`: write a model as ONNX or as a `torch.export` program, once it agrees with `predict`."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from layers.errors import InputError
from trainer.cli.arguments import parse_data_source
from trainer.config.sources import AnySource
from trainer.figures.blocks import TextTable
from trainer.readers.sources import require_files
from trainer.storage import atomic
from trainer.storage.description import describe
from trainer.storage.folders import checkpoint_path
from trainer.storage.outputs import list_data_files, require_replaceable, require_unclaimed
from trainer.storage.written import record_output
from trainer.summaries.scores import tabulate_scores
from trainer.terminal.console import Console

if TYPE_CHECKING:
    from layers.export.onnx_files import OnnxFiles
    from trainer.export.check import Session
    from trainer.export.real_rows import RealRows
    from trainer.inference.model import Model

METADATA_FILE = "stackfit.json"
"""The name of the JSON file inside a .pt2 program that describes its inputs and labels."""


def export(arguments: Namespace) -> None:
    path, out = checkpoint_path(arguments.model), arguments.out
    source = parse_data_source(arguments.data) if arguments.data else None
    if source is not None:
        require_files(source)
    require_unclaimed(out, [path, *list_data_files([describe(path).config], source)])
    suffix = out.suffix.lower()
    if suffix not in (".onnx", ".pt2"):
        raise InputError(f"{out} does not end in .onnx or .pt2", fix="name a file such as model.onnx")
    if suffix == ".pt2" and arguments.int8:
        raise InputError("--int8 is only for ONNX", fix="leave it out, or name a file such as model.onnx")
    require_replaceable(out, overwrite=arguments.overwrite)
    if suffix == ".onnx":
        _export_onnx(_open_on_cpu(path), source, out, int8=arguments.int8, overwrite=arguments.overwrite)
    else:
        _export_program(_open_on_cpu(path), source, out)


def _open_on_cpu(path: Path) -> "Model":
    """Open a model on the CPU, since a GPU may convolve in TF32, which is too coarse to check an export against."""
    from trainer.inference.model import Model

    return Model.open(path, ["engine=auto", "train.accelerator=cpu"])


def _export_onnx(model: "Model", source: AnySource | None, out: Path, *, int8: bool, overwrite: bool) -> None:
    from layers.export.onnx_files import serialize
    from trainer.export.conversion import Conversion, OnnxSession
    from trainer.export.real_rows import RealRows
    from trainer.export.usage import write_onnx_usage

    conversion, real, console = Conversion.of(model), RealRows(model, source), Console()
    files = serialize(conversion.to_onnx(), out.name)
    if int8 and files.external:
        raise InputError("--int8 takes models of up to 2 GB", fix="leave it out")
    for name in files.external:
        require_replaceable(out.with_name(name), overwrite=overwrite)
    _check(model, OnnxSession(files, conversion), real, console)
    if int8:
        files = _quantize_and_compare(model, files, real, console)
    for name, weights in files.external.items():
        with atomic.replacing(out.with_name(name)) as file:
            file.write(weights)
        record_output(out.with_name(name))
        console.say(
            f"Wrote the weights to {out.with_name(name)} ({len(weights):,} bytes). Keep it beside {out.name}."
        )
    _write(model, files.model, out, console)
    console.say("To run it with only onnxruntime and numpy:\n")
    console.say(write_onnx_usage(out, conversion.ports))


def _export_program(model: "Model", source: AnySource | None, out: Path) -> None:
    from trainer.export.check import make_probe_rows
    from trainer.export.program import Program, ProgramSession
    from trainer.export.real_rows import RealRows
    from trainer.export.usage import write_program_usage

    program, console = Program(model), Console()
    content = program.to_bytes(make_probe_rows(model), METADATA_FILE)
    _check(model, ProgramSession(content, program), RealRows(model, source), console)
    _write(model, content, out, console)
    console.say("To run it with only torch:\n")
    console.say(write_program_usage(out, program.ports, METADATA_FILE))


def _check(model: "Model", session: "Session", real: "RealRows", console: Console) -> None:
    from trainer.export.check import TOLERANCE, check, make_probe_rows

    samples = {"made-up": make_probe_rows(model)} | (
        {"real": rows} if (rows := real.draw_for_checking()) else {}
    )
    difference = check(model, session, list(samples.values()))
    checked = " and ".join(f"{len(rows)} {kind}" for kind, rows in samples.items())
    console.say(f"On {checked} rows, the float model differs from `predict` by at most {difference:.1e}.")
    if difference > TOLERANCE:
        console.show_notes(["the network rounds, so a value at the edge of a level may land on either side"])


def _write(model: "Model", content: bytes, out: Path, console: Console) -> None:
    atomic.write(out, content)
    record_output(out)
    console.say(f"Wrote {out} ({len(content):,} bytes), with {model.checkpoint.describe_weights()}.")


def _quantize_and_compare(
    model: "Model", float_files: "OnnxFiles", real: "RealRows", console: Console
) -> "OnnxFiles":
    """Quantise a model, print its size, speed and scores beside the float model's, and give its files."""
    from layers.export.onnx_files import OnnxFiles
    from trainer.export.check import BATCH_SIZE, Measures
    from trainer.export.conversion import Conversion
    from trainer.export.int8 import quantize

    conversion, calibration = Conversion.of(model, int8=True), real.draw_for_calibrating()
    files = OnnxFiles(quantize(conversion, calibration).SerializeToString())
    contents = {"float": float_files, "int8": files}
    split, rows = real.find_for_scoring() or ("calibration", calibration)
    measures = {name: Measures.of(each, conversion, model, rows) for name, each in contents.items()}
    trained = f"{count} `fake_quantize` layers and " if (count := len(conversion.graph.grids)) else ""
    console.say(f"The int8 ranges come from {trained}{len(calibration):,} rows.")
    console.say(f"On {len(rows):,} {split} rows, in batches of {BATCH_SIZE} on one thread:")
    costs = [(name, f"{each.size:,}", f"{each.samples_per_second:,.0f}") for name, each in measures.items()]
    console.show_table(TextTable("Costs", "", ("model", "bytes", "samples/s"), costs))
    if measures["int8"].scores:
        console.show_table(tabulate_scores("model", {name: each.scores for name, each in measures.items()}))
    else:
        console.show_notes(["there are no rows with targets to score it on; give some with --data"])
    return files
