# A label for each text or list of tokens, by two pre-norm transformer blocks.
layers:
  - {type: embedding, size: 64}
  - type: block
    name: encoder
    repeat: 2
    layers:
      - type: block
        name: attend
        residual: true
        layers: [layer_norm, {type: attention, heads: 4}, {type: dropout, rate: 0.1}]
      - type: block
        name: mix
        residual: true
        layers: [layer_norm, {type: dense, units: 256}, gelu, {type: dense, units: 64}, {type: dropout, rate: 0.1}]
  - layer_norm
  - global_pool
  - head
