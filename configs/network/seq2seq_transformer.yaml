# Writes a sequence from a text, by a pre-norm transformer with two blocks on each side.
layers:
  - {type: embedding, size: 128}
  - position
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
        layers: [layer_norm, {type: dense, units: 256}, gelu, {type: dense, units: 128}, {type: dropout, rate: 0.1}]
  - {type: layer_norm, name: memory}
  - type: decoder
    size: 128
    layers:
      - position
      - type: block
        repeat: 2
        layers:
          - type: block
            name: attend
            residual: true
            layers: [layer_norm, {type: attention, heads: 4, causal: true}, {type: dropout, rate: 0.1}]
          - type: block
            name: consult
            residual: true
            layers: [layer_norm, {type: attention, heads: 4, from: [layer_norm, memory]}, {type: dropout, rate: 0.1}]
          - type: block
            name: mix
            residual: true
            layers: [layer_norm, {type: dense, units: 256}, gelu, {type: dense, units: 128}, {type: dropout, rate: 0.1}]
      - layer_norm
  - {type: head, loss: {label_smoothing: 0.05}}
