# A tag for each token.
layers:
  - {type: embedding, size: 128}
  - {type: dropout, rate: 0.3}
  - {type: rnn, op: lstm, hidden_size: 128, bidirectional: true}
  - {type: dropout, rate: 0.3}
  - head
