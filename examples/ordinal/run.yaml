# stackfit train examples/ordinal/run.yaml --out runs/ordinal
# stackfit evaluate runs/ordinal --plugin examples/ordinal/ordinal.py
plugins: [ordinal.py]
data:
  train: grades.csv  # made up: a grade that rises with study and sleep
  target: grade
  types: {grade: ordinal}
  validation: 0.2
  ordinal:
    order: [fail, pass, good, excellent]
network:
  layers:
    - {type: dense, name: hidden, units: 32}
    - relu
    - {type: head, loss: {type: distance, power: 2}}
train: {epochs: 30, batch_size: 32, monitor: steps_off}
