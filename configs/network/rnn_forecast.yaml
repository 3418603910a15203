# A forecast by a recurrent network. It reads the window in patches of six steps, which shortens the sequence.
layers:
  - {type: conv1d, name: patches, filters: 32, kernel: 6, stride: 6}
  - {type: rnn, op: gru, hidden_size: 32}
  - {type: dropout, rate: 0.1}
  - head
