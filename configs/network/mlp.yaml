layers:
  - {type: dense, name: hidden, units: 256, bias: false}
  - batch_norm
  - relu
  - {type: dropout, rate: 0.1}
  - {type: dense, name: hidden_2, units: 128, bias: false}
  - batch_norm
  - relu
  - {type: dropout, rate: 0.1}
  - head
