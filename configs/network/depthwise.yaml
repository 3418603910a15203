# Depthwise-separable convolutions, as in MobileNet (Howard and others, 2017): few weights for their depth.
layers:
  - {type: conv2d, name: stem, filters: 32, bias: false}
  - batch_norm
  - relu
  - type: block
    name: stage1
    layers:
      - {type: depthwise_conv2d, name: depthwise, stride: 2, bias: false}
      - batch_norm
      - relu
      - {type: conv2d, name: pointwise, filters: 64, kernel: 1, bias: false}
      - batch_norm
      - relu
  - type: block
    name: stage2
    layers:
      - {type: depthwise_conv2d, name: depthwise, stride: 2, bias: false}
      - batch_norm
      - relu
      - {type: conv2d, name: pointwise, filters: 128, kernel: 1, bias: false}
      - batch_norm
      - relu
  - type: block
    name: stage3
    layers:
      - {type: depthwise_conv2d, name: depthwise, bias: false}
      - batch_norm
      - relu
      - {type: conv2d, name: pointwise, filters: 128, kernel: 1, bias: false}
      - batch_norm
      - relu
  - global_pool
  - head
