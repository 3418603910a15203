"""Opening a model in ONNX Runtime."""

from collections.abc import Mapping

import onnxruntime

ERRORS_ONLY = 3


def open_session(
    model: bytes, external: Mapping[str, bytearray] | None = None
) -> onnxruntime.InferenceSession:
    """Open a model on one thread of the CPU. Its `external` weights are read in place, so the caller must keep them."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, ERRORS_ONLY
    for name, content in (external or {}).items():
        options.add_external_initializers_from_files_in_memory([name], [content], [len(content)])
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
