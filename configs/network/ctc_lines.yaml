# Reads a line of writing by CTC, with a step for every 4 columns. The default for an image with a sequence target.
layers:
  - {type: column_conv2d, name: conv, filters: 16, stride: 2, bias: false}
  - batch_norm
  - relu
  - {type: column_conv2d, name: conv_2, filters: 32, stride: 2, bias: false}
  - batch_norm
  - relu
  - {type: column_conv2d, name: conv_3, filters: 48, stride: [2, 1], bias: false}
  - batch_norm
  - relu
  - {type: dropout, rate: 0.2}
  - {type: rnn, op: lstm, hidden_size: 96, bidirectional: true}
  - {type: dropout, rate: 0.2}
  - {type: head, loss: ctc}
