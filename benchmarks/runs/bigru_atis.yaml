# The benchmark supplies data.train and data.validation. Keep the layers in step with ../peers/*_networks.py.
data: {target: slots}
network:
  layers:
    - {type: embedding, size: 64}
    - {type: rnn, op: gru, hidden_size: 128, bidirectional: true}
    - head
optimizer: {type: adamw, lr: 0.003, weight_decay: 0.01}
schedule: constant
train: {epochs: 3, batch_size: 32, seed: 0, monitor: accuracy}
