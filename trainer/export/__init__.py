"""Exporting a trained model with its preprocessing, as ONNX or as a `torch.export` program."""
