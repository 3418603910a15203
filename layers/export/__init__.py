"""Exports of a graph (ONNX, `torch.export` and Graphviz), and the layer manual. Importing this loads no torch."""
