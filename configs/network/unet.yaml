# A small U-Net (Ronneberger and others, 2015), for images of any size. The default for masks.
# It works at half the image's size and below, and the head enlarges its scores to the mask.
layers:
  - type: block
    name: stem
    layers: [{type: conv2d, name: conv, filters: 16, stride: 2, bias: false}, batch_norm, relu]
  - type: block
    name: down1
    layers: [{type: conv2d, name: conv, filters: 32, stride: 2, bias: false}, batch_norm, relu]
  - type: block
    name: level1
    layers: [{type: conv2d, name: conv, filters: 32, bias: false}, batch_norm, relu]
  - type: block
    name: down2
    layers: [{type: conv2d, name: conv, filters: 64, stride: 2, bias: false}, batch_norm, relu]
  - type: block
    name: level2
    layers: [{type: conv2d, name: conv, filters: 64, bias: false}, batch_norm, relu]
  - type: block
    name: down3
    layers: [{type: conv2d, name: conv, filters: 96, stride: 2, bias: false}, batch_norm, relu]
  - type: block
    name: level3
    layers: [{type: conv2d, name: conv, filters: 96, bias: false}, batch_norm, relu]
  - type: block
    name: bottom
    layers: [{type: conv2d, name: conv, filters: 64, bias: false}, batch_norm, relu]
  - {type: resize, name: up2, like: level2}
  - {type: add, name: skip2, from: [up2, level2]}
  - type: block
    name: merge2
    layers: [{type: conv2d, name: conv, filters: 32, bias: false}, batch_norm, relu]
  - {type: resize, name: up1, like: level1}
  - {type: add, name: skip1, from: [up1, level1]}
  - type: block
    name: merge1
    layers: [{type: conv2d, name: conv, filters: 16, bias: false}, batch_norm, relu]
  - {type: resize, name: up0, like: stem}
  - {type: add, name: skip0, from: [up0, stem]}
  - type: block
    name: merge0
    layers: [{type: conv2d, name: conv, filters: 16, bias: false}, batch_norm, relu]
  - head
