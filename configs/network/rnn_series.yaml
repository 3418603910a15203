# A label or a number for each series or window.
layers:
  - {type: conv1d, name: conv, filters: 64, bias: false}
  - batch_norm
  - relu
  - {type: dropout, rate: 0.2}
  - {type: rnn, op: lstm, hidden_size: 64, bidirectional: true}
  - {type: dropout, rate: 0.2}
  - {type: global_pool, kind: max}
  - head
