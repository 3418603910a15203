# stackfit train examples/poisson/run.yaml --out runs/poisson
# stackfit evaluate runs/poisson --plugin examples/poisson/poisson.py    (a checkpoint never runs a file by itself)
# stackfit export runs/poisson --plugin examples/poisson/poisson.py --out poisson.onnx
plugins: [poisson.py]
data:
  train: rentals.csv  # made up: Poisson counts whose rate follows the weather and the day
  target: rentals
  types: {rentals: number}
  validation: 0.2
network:
  layers:
    - {type: dense, name: hidden, units: 32}
    - relu
    - {type: head, loss: poisson}
train: {epochs: 30, batch_size: 32, monitor: deviance}
