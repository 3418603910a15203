"""From a trained model to an ONNX file that takes raw values and needs no torch."""
