# The next token of running text, by three pre-norm transformer blocks that only look back.
layers:
  - {type: embedding, size: 80}
  - type: block
    name: decoder
    repeat: 3
    layers:
      - type: block
        name: attend
        residual: true
        layers: [layer_norm, {type: attention, heads: 4, causal: true}]
      - type: block
        name: mix
        residual: true
        layers: [layer_norm, {type: dense, units: 240}, gelu, {type: dense, units: 80}]
  - layer_norm
  - head
