# ResNet-18 (He and others, 2015), for images of about 224 pixels: 11,689,512 parameters at 1,000 classes.
blocks:
  conv_bn:
    params: {filters: 64, kernel: 3, stride: 1}
    layers:
      - {type: conv2d, name: conv, filters: "${params.filters}", kernel: "${params.kernel}", stride: "${params.stride}", bias: false}
      - batch_norm
  basic:
    params: {filters: 64, stride: 1}
    residual: true
    layers: [{type: conv_bn, filters: "${params.filters}", stride: "${params.stride}"}, relu, {type: conv_bn, filters: "${params.filters}"}]
  stage:  # halves the image
    params: {filters: "???"}
    layers:
      - {type: basic, filters: "${params.filters}", stride: 2, shortcut: [{type: conv_bn, filters: "${params.filters}", kernel: 1, stride: 2}]}
      - relu
      - {type: basic, filters: "${params.filters}"}
      - relu
layers:
  - {type: conv_bn, name: stem, kernel: 7, stride: 2}
  - relu
  - {type: pool2d, window: 3, stride: 2, padding: 1}
  - {type: block, name: stage1, repeat: 2, layers: [basic, relu]}
  - {type: stage, name: stage2, filters: 128}
  - {type: stage, name: stage3, filters: 256}
  - {type: stage, name: stage4, filters: 512}
  - global_pool
  - head
