# A small vision transformer (Dosovitskiy and others, 2020), for images of up to about 64 pixels.
# The patches set its width and their own size, as in `network.layers.patches.kernel=16` for larger images.
layers:
  - {type: conv2d, name: patches, filters: 64, kernel: 4, stride: "${.kernel}", padding: 0}
  - {type: reshape, shape: ["${network.layers.patches.filters}", -1]}
  - {type: permute, order: [1, 0]}
  - class_token
  - position
  - type: block
    name: encoder
    repeat: 4
    layers:
      - type: block
        name: attend
        residual: true
        layers: [layer_norm, {type: attention, heads: 4, positions: false}]
      - type: block
        name: mix
        residual: true
        layers:
          - layer_norm
          - {type: dense, units: "${eval:'2 * ${network.layers.patches.filters}'}"}
          - gelu
          - {type: dense, units: "${network.layers.patches.filters}"}
          - {type: dropout, rate: 0.1}
  - layer_norm
  - {type: global_pool, kind: first}
  - head
