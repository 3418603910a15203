# stackfit verify examples/plugin/run.yaml
# stackfit train examples/plugin/run.yaml --out runs/swish
# stackfit evaluate runs/swish --plugin examples/plugin/swish.py    (a checkpoint never runs a file by itself)
# stackfit export runs/swish --plugin examples/plugin/swish.py --out swish.onnx
plugins: [swish.py]
data: digits
network:
  layers:
    - {type: dense, name: hidden, units: 64}
    - {type: swish, start: 1.5}
    - head
train: {epochs: 20}
