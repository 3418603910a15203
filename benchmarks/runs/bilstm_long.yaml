# The benchmark supplies data.train and data.validation. Keep the layers in step with ../peers/*_networks.py.
data:
  target: label
  sequence: {id: id, order: step}
network:
  layers:
    - {type: rnn, op: lstm, hidden_size: 64, bidirectional: true}
    - {type: global_pool, kind: last}
    - head
# An LSTM of this length has unlucky seeds for every contender. Six epochs give those time to converge.
optimizer: {type: adamw, lr: 0.01, weight_decay: 0.01}
schedule: constant
train: {epochs: 6, batch_size: 32, seed: 0, monitor: accuracy}
