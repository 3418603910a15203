# A forecast by convolutions, each of which shortens the window and widens what a step has seen.
layers:
  - {type: conv1d, name: conv, filters: 24, kernel: 6, stride: 3}
  - relu
  - {type: conv1d, name: conv_2, filters: 32, kernel: 4, stride: 2}
  - relu
  - {type: conv1d, name: conv_3, filters: 48, kernel: 4, stride: 2}
  - relu
  - flatten
  - {type: dense, name: hidden, units: 128}
  - relu
  - head
