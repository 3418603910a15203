# A label for each text or list of tokens.
layers:
  - {type: embedding, size: 128}
  - {type: dropout, rate: 0.4}
  - {type: rnn, op: lstm, hidden_size: 128, bidirectional: true}
  - batch_norm
  - {type: dropout, rate: 0.4}
  - {type: global_pool, kind: max}
  - head
