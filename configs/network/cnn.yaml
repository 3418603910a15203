# Three stages that each halve the image. The default for images, with more repeats of `deeper` for large ones.
layers:
  - {type: conv2d, name: conv, filters: 32, bias: false}
  - batch_norm
  - relu
  - {type: pool2d, rounding: ceil}
  - {type: conv2d, name: conv_2, filters: 64, bias: false}
  - batch_norm
  - relu
  - {type: pool2d, rounding: ceil}
  - type: block
    name: deeper
    layers:
      - {type: conv2d, name: conv, filters: 128, bias: false}
      - batch_norm
      - relu
      - {type: pool2d, rounding: ceil}
  - flatten
  - {type: dropout, rate: 0.2}
  - {type: dense, name: hidden, units: 128, bias: false}
  - batch_norm
  - relu
  - head
