# A residual network of three stages (He and others, 2015), for small images.
blocks:
  stage:
    params: {filters: 16, stride: 2}
    residual: true
    layers:
      - {type: conv2d, name: conv, filters: "${params.filters}", stride: "${params.stride}", bias: false}
      - batch_norm
      - relu
      - {type: conv2d, name: conv_2, filters: "${params.filters}", bias: false}
      - batch_norm
    shortcut:
      - {type: conv2d, filters: "${params.filters}", kernel: 1, stride: "${params.stride}", bias: false}
      - batch_norm
layers:
  - {type: conv2d, name: stem, filters: 16, bias: false}
  - batch_norm
  - relu
  - {type: stage, name: stage1, filters: 16, stride: 1, shortcut: null}
  - relu
  - {type: stage, name: stage2, filters: 32}
  - relu
  - {type: stage, name: stage3, filters: 64}
  - relu
  - global_pool
  - head
