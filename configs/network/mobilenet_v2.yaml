# MobileNetV2 (Sandler and others, 2018), for images of about 224 pixels: 3,504,872 parameters at 1,000 classes.
blocks:
  conv_bn:
    params: {filters: "???", kernel: 1, stride: 1}
    layers:
      - {type: conv2d, name: conv, filters: "${params.filters}", kernel: "${params.kernel}", stride: "${params.stride}", bias: false}
      - batch_norm
  separable:
    params: {filters: "???", stride: 1}
    layers: [bounded_relu, {type: depthwise_conv2d, stride: "${params.stride}", bias: false}, batch_norm, bounded_relu, {type: conv_bn, filters: "${params.filters}"}]
  bottleneck:  # six times as wide inside as its input
    params: {inputs: "${params.filters}", filters: "???", stride: 1}
    layers: [{type: conv_bn, filters: "${eval:'6 * ${params.inputs}'}"}, {type: separable, filters: "${params.filters}", stride: "${params.stride}"}]
  stage:
    params: {inputs: "???", filters: "???", stride: 2, depth: 3}
    layers:
      - {type: bottleneck, name: first, inputs: "${params.inputs}", filters: "${params.filters}", stride: "${params.stride}"}
      - {type: bottleneck, name: rest, filters: "${params.filters}", residual: true, repeat: "${eval:'${params.depth} - 1'}"}
layers:
  - {type: block, name: stem, layers: [{type: conv_bn, filters: 32, kernel: 3, stride: 2}, {type: separable, filters: 16}]}
  - {type: stage, name: stage1, inputs: 16, filters: 24, depth: 2}
  - {type: stage, name: stage2, inputs: 24, filters: 32}
  - {type: stage, name: stage3, inputs: 32, filters: 64, depth: 4}
  - {type: stage, name: stage4, inputs: 64, filters: 96, stride: 1}
  - {type: stage, name: stage5, inputs: 96, filters: 160}
  - {type: bottleneck, name: stage6, inputs: 160, filters: 320}
  - {type: block, name: top, layers: [{type: conv_bn, filters: 1280}, bounded_relu, global_pool, {type: dropout, rate: 0.2}]}
  - head
