"""A few lines of Python that run an exported model with only ONNX Runtime and NumPy."""

import textwrap
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from layers.export.builder import STRING
from trainer.inputs.ports import EXAMPLE_STEPS, Port

COLUMNS_SHOWN = 4

BLANKS = """\
missing = {"tensor(float)": np.float32([np.nan]), "tensor(double)": np.float64([np.nan])}
feed = {each.name: missing.get(each.type, np.array([""], object)) for each in session.get_inputs()}"""


def usage(path: Path, ports: Sequence[Port]) -> str:
    """Of a wide table it spells out a column of each kind and a few more, and leaves the others missing."""
    columns = [port for port in ports if not port.shape]
    kinds = {(port.dtype, port.meaning): port for port in reversed(columns)}
    shown = [port for port in ports if port.shape or port in (*columns[:COLUMNS_SHOWN], *kinds.values())]
    has_text = any(port.token_pattern for port in ports)
    lines = [
        "import re, unicodedata, numpy as np, onnxruntime" if has_text else "import numpy as np, onnxruntime",
        f"session = onnxruntime.InferenceSession({str(path)!r})",
        BLANKS if len(shown) < len(ports) else "feed = {}",
    ]
    if has_text:
        lines.append('pattern = session.get_modelmeta().custom_metadata_map["token_pattern"]')
    lines += [
        line
        for port in shown
        for line in _feeding(port, is_explained=bool(port.shape) or port in kinds.values())
    ]
    lines.append("print(dict(zip([each.name for each in session.get_outputs()], session.run(None, feed))))")
    return "\n".join(lines)


def _feeding(port: Port, is_explained: bool) -> Iterator[str]:
    if is_explained:
        yield from textwrap.wrap(port.meaning, 100, initial_indent="# ", subsequent_indent="# ")
    dtype = STRING if port.dtype == STRING else f"np.{port.dtype}"
    if port.token_pattern:
        yield f"text = {' '.join(port.example)!r}"
        value = 'np.array([re.findall(pattern, unicodedata.normalize("NFKC", text).lower())], object)'
    elif isinstance(port.example, datetime):
        value = f'np.array(["{port.example:%Y-%m-%dT%H:%M}"], "datetime64[s]").astype({dtype})'
    elif port.example is None:
        value = f"np.zeros({(1, *(size or EXAMPLE_STEPS for size in port.shape))}, {dtype})"
    else:
        value = f"np.array([{port.example!r}], {dtype})"
    yield f"feed[{port.name!r}] = {value}"
    if port.lengths:
        yield f"feed[{port.lengths!r}] = np.int32([feed[{port.name!r}].shape[1]])"
