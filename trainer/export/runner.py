"""An exported model in ONNX Runtime."""

from collections.abc import Iterable, Mapping

import numpy as np
import onnxruntime

from trainer.data.rows import Array, Field, Ragged
from trainer.export.conversion import Conversion

ERRORS_ONLY = 3


class Runner:
    """It uses one thread, so that timings compare."""

    def __init__(self, content: bytes, conversion: Conversion) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, ERRORS_ONLY
        self.session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        self.conversion = conversion

    def predictions(self, feeds: Iterable[Mapping[str, Array]]) -> dict[str, Field]:
        """For each target, probabilities or values, in the form that `scoring.predictions` gives."""
        answers = self.conversion.answers
        names = [answer.numbers for answer in answers.values()]
        batches = [(feed, self.session.run(names, feed)) for feed in feeds]
        found: dict[str, Field] = {}
        for index, (name, answer) in enumerate(answers.items()):
            parts = [outputs[index] for _, outputs in batches]
            if answer.target.timeline is None:
                found[name] = np.concatenate(parts)
                continue
            lengths = [feed[self.conversion.lengths[answer.target.timeline]] for feed, _ in batches]
            steps = [y[np.arange(y.shape[1]) < n[:, None]] for y, n in zip(parts, lengths, strict=True)]
            found[name] = Ragged(np.concatenate(steps), np.concatenate(lengths).astype(np.intp))
        return found
