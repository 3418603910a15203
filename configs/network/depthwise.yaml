# Depthwise-separable convolutions, as in MobileNet (Howard and others, 2017): few weights for their depth.
blocks:
  separable:
    params: {filters: 128, stride: 1}
    layers:
      - {type: depthwise_conv2d, name: depthwise, stride: "${params.stride}", bias: false}
      - batch_norm
      - relu
      - {type: conv2d, name: pointwise, filters: "${params.filters}", kernel: 1, bias: false}
      - batch_norm
      - relu
layers:
  - {type: conv2d, name: stem, filters: 32, bias: false}
  - batch_norm
  - relu
  - {type: separable, name: stage1, filters: 64, stride: 2}
  - {type: separable, name: stage2, filters: 128, stride: 2}
  - {type: separable, name: stage3, filters: 128}
  - global_pool
  - head
