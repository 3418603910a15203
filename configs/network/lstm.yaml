# The next token of running text, by an LSTM. The default for `data.next_token`.
layers:
  - {type: embedding, size: 48}
  - {type: rnn, op: lstm, hidden_size: 256}
  - layer_norm
  - {type: dropout, rate: 0.1}
  - head
