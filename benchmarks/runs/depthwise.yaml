# The benchmark supplies data.train and data.validation. Keep the layers in step with ../peers/*_networks.py.
data:
  target: label
  augment: {flip: false, shift: 0}
network:
  layers:
    - {type: conv2d, filters: 32, kernel: 3, bias: false}
    - batch_norm
    - relu
    - pool2d
    - {type: depthwise_conv2d, kernel: 3, bias: false}
    - batch_norm
    - relu
    - {type: conv2d, filters: 64, kernel: 1, bias: false}
    - batch_norm
    - relu
    - pool2d
    - {type: depthwise_conv2d, kernel: 3, bias: false}
    - batch_norm
    - relu
    - {type: conv2d, filters: 128, kernel: 1, bias: false}
    - batch_norm
    - relu
    - {type: global_pool, kind: average}
    - head
optimizer: {type: adamw, lr: 0.005, weight_decay: 0.01}
schedule: constant
train: {epochs: 2, batch_size: 128, seed: 0, monitor: accuracy}
