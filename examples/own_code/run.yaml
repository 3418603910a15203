# Your own module, loss, optimizer and callback, from parts.py beside this file, on scikit-learn's digits.
#   stackfit train examples/own_code/run.yaml --out runs/own
#   stackfit resume runs/own --allow parts
data: digits
network:
  layers:
    - {type: module, name: gate, _target_: parts.GatedUnit, units: 64}
    - {type: head, loss: {_target_: parts.FocalLoss, gamma: 1.5}}
optimizer: {_target_: parts.SignMomentum, lr: 0.002}
callbacks:
  clipper: {_target_: parts.SpikeClipper, factor: 1.5}
train:
  epochs: 10
  monitor: mcc
  metrics:
    mcc: {_target_: sklearn.metrics.matthews_corrcoef, higher_is_better: true}
