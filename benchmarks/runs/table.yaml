# The benchmark supplies data.train and data.validation. Keep the layers in step with ../peers/*_networks.py.
data: {target: income}
network:
  layers:
    - {type: dense, units: 128, bias: false}
    - batch_norm
    - relu
    - {type: dense, units: 64, bias: false}
    - batch_norm
    - relu
    - head
optimizer: {type: adamw, lr: 0.001, weight_decay: 0.01}
schedule: constant
train: {epochs: 10, batch_size: 128, seed: 0, monitor: accuracy}
