# A residual network of three stages (He and others, 2015), for small images.
layers:
  - {type: conv2d, name: stem, filters: 16, bias: false}
  - batch_norm
  - relu
  - type: block
    name: stage1
    residual: true
    layers:
      - {type: conv2d, name: conv, filters: 16, bias: false}
      - batch_norm
      - relu
      - {type: conv2d, name: conv_2, filters: 16, bias: false}
      - batch_norm
  - relu
  - type: block
    name: stage2
    residual: true
    layers:
      - {type: conv2d, name: conv, filters: 32, stride: 2, bias: false}
      - batch_norm
      - relu
      - {type: conv2d, name: conv_2, filters: 32, bias: false}
      - batch_norm
    shortcut:
      - {type: conv2d, filters: 32, kernel: 1, stride: 2, bias: false}
      - batch_norm
  - relu
  - type: block
    name: stage3
    residual: true
    layers:
      - {type: conv2d, name: conv, filters: 64, stride: 2, bias: false}
      - batch_norm
      - relu
      - {type: conv2d, name: conv_2, filters: 64, bias: false}
      - batch_norm
    shortcut:
      - {type: conv2d, filters: 64, kernel: 1, stride: 2, bias: false}
      - batch_norm
  - relu
  - global_pool
  - head
