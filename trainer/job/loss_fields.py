"""The fields of the data that a loss of the user's can name."""

from layers.graph import FieldPlace
from layers.shapes import is_ragged
from trainer.dataset.encoding import Encoding


def locate_fields(encoding: Encoding) -> dict[str, FieldPlace]:
    """Map the name of each input, each column within an input, and each target to its place in a batch."""
    places, signatures = {}, encoding.input_signatures()
    for encoder in encoding.inputs:
        signature = signatures[encoder.name]
        timeline = (signature.aligned_with or encoder.name) if is_ragged(signature.output_shape()) else None
        holds_codes = signature.levels is not None
        for name, features in encoder.places().items():
            places[name] = FieldPlace(encoder.name, timeline, holds_codes, column=features.start)
        places[encoder.name] = FieldPlace(encoder.name, timeline, holds_codes)
    for name, target in encoding.target_signatures().items():
        if target.source is None:
            places[name] = FieldPlace(name, target.timeline, bool(target.labels), is_target=True)
    return places
