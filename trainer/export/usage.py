"""A few lines of Python that run an exported model without stackfit."""

import textwrap
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from layers.export.builder import STRING
from trainer.inputs.ports import EXAMPLE_STEPS, Port

COLUMNS_SHOWN = 4
IMPORT_TOKENIZER = "import json; from tokenizers import Tokenizer  # pip install tokenizers"

BLANKS = """\
# Every input starts as missing. Only some are shown below: fill in all that session.get_inputs() lists.
missing = {"tensor(float)": np.float32([np.nan]), "tensor(double)": np.float64([np.nan])}
feed = {each.name: missing.get(each.type, np.array([""], object)) for each in session.get_inputs()}"""
PROGRAM_BLANKS = """\
# Every input starts as missing. Only some are shown below: fill in all that about["inputs"] lists.
feed = {name: torch.tensor([torch.nan]) for name in about["inputs"]}
feed |= {name: torch.tensor([codes.get("", 0)]) for name, codes in about["codes"].items()}"""


def write_onnx_usage(path: Path, ports: Sequence[Port]) -> str:
    shown = _choose_shown(ports)
    has_text = any(port.token_pattern for port in ports)
    lines = [
        "import re, unicodedata, numpy as np, onnxruntime" if has_text else "import numpy as np, onnxruntime",
        f"session = onnxruntime.InferenceSession({str(path)!r})",
        BLANKS if len(shown) < len(ports) else "feed = {}",
    ]
    if has_text:
        lines.append('pattern = session.get_modelmeta().custom_metadata_map["token_pattern"]')
    if any(map(_takes_pieces, ports)):
        stored = 'session.get_modelmeta().custom_metadata_map["tokenizers"]'
        lines += [IMPORT_TOKENIZER, f"tokenizers = json.loads({stored})"]
    lines += [line for port, comment in shown for line in (*comment, *_write_array_lines(port))]
    lines.append("print(dict(zip([each.name for each in session.get_outputs()], session.run(None, feed))))")
    return "\n".join(lines)


def write_program_usage(path: Path, ports: Sequence[Port], metadata_file: str) -> str:
    shown = _choose_shown(ports)
    lines = [
        "import json, re, unicodedata, torch"
        if any(port.token_pattern for port in ports)
        else "import json, torch",
        f"files = {{{metadata_file!r}: ''}}",
        f"model = torch.export.load({str(path)!r}, extra_files=files).module()",
        f"about = json.loads(files[{metadata_file!r}])",
        *([IMPORT_TOKENIZER, 'tokenizers = about["tokenizers"]'] if any(map(_takes_pieces, ports)) else []),
        PROGRAM_BLANKS if len(shown) < len(ports) else "feed = {}",
        *(line for port, comment in shown for line in (*comment, *_write_tensor_lines(port))),
        'print(model({name: feed[name] for name in about["inputs"]}), about["labels"])',
    ]
    return "\n".join(lines)


def _choose_shown(ports: Sequence[Port]) -> list[tuple[Port, list[str]]]:
    """Choose the inputs that the example spells out, each with its lines of comment.

    Of a wide table, these are the first few columns and one column of each kind.
    """
    columns = [port for port in ports if not port.shape]
    kinds = {(port.dtype, port.meaning): port for port in reversed(columns)}
    shown = []
    for port in ports:
        if port.shape or port in kinds.values():
            shown.append(
                (port, textwrap.wrap(port.meaning, 100, initial_indent="# ", subsequent_indent="# "))
            )
        elif port in columns[:COLUMNS_SHOWN]:
            shown.append((port, []))
    return shown


def _takes_pieces(port: Port) -> bool:
    """Whether an exported model's input takes a whole text, as token ids from a pretrained tokenizer."""
    return bool(port.tokenizer) and len(port.shape) == 1


def _write_pieces(port: Port) -> str:
    """Write the expression that turns an example text into the token ids that `port` takes."""
    return f"[Tokenizer.from_str(tokenizers[{port.name!r}]).encode('some text').ids]"


def _write_tensor_lines(port: Port) -> Iterator[str]:
    """Write the lines that put an example tensor for `port` into the `feed` of a torch program."""
    codes = f'about["codes"][{port.name!r}]'
    if port.token_pattern:
        yield f"text = unicodedata.normalize('NFKC', {' '.join(port.example)!r}).lower()"
        value = (
            f'torch.tensor([[{codes}.get(token, 0) for token in re.findall(about["token_pattern"], text)]])'
        )
    elif _takes_pieces(port):
        value = f"torch.tensor({_write_pieces(port)})"
    elif port.dtype == STRING and port.shape:
        value = f"torch.tensor([[{codes}.get(token, 0) for token in {port.example!r}]])"
    elif port.dtype == STRING:
        value = f"torch.tensor([{codes}.get({port.example!r}, 0)])"
    elif port.example is None:
        value = f"torch.zeros({_choose_example_shape(port)}, dtype=torch.{port.dtype})"
    else:
        number = port.example.timestamp() if isinstance(port.example, datetime) else port.example
        value = f"torch.tensor([{number!r}], dtype=torch.{port.dtype})"
    yield f"feed[{port.name!r}] = {value}"
    if port.lengths:
        yield f"feed[{port.lengths!r}] = torch.tensor([feed[{port.name!r}].shape[1]], dtype=torch.int32)"


def _choose_example_shape(port: Port) -> tuple[int, ...]:
    return 1, *(size or EXAMPLE_STEPS for size in port.shape)


def _write_array_lines(port: Port) -> Iterator[str]:
    """Write the lines that put an example array for `port` into the `feed` of an ONNX session."""
    dtype = STRING if port.dtype == STRING else f"np.{port.dtype}"
    if port.token_pattern:
        yield f"text = {' '.join(port.example)!r}"
        value = 'np.array([re.findall(pattern, unicodedata.normalize("NFKC", text).lower())], object)'
    elif _takes_pieces(port):
        value = f"np.array({_write_pieces(port)}, {dtype})"
    elif isinstance(port.example, datetime):
        value = f'np.array(["{port.example:%Y-%m-%dT%H:%M}"], "datetime64[s]").astype({dtype})'
    elif port.example is None:
        value = f"np.zeros({_choose_example_shape(port)}, {dtype})"
    else:
        value = f"np.array([{port.example!r}], {dtype})"
    yield f"feed[{port.name!r}] = {value}"
    if port.lengths:
        yield f"feed[{port.lengths!r}] = np.int32([feed[{port.name!r}].shape[1]])"
