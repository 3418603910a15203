# stackfit train examples/dna/run.yaml --out runs/dna
# stackfit evaluate runs/dna --plugin examples/dna/dna.py    (a checkpoint never runs a file by itself)
# stackfit export runs/dna --plugin examples/dna/dna.py --out dna.onnx
plugins: [dna.py]
data:
  train: sites.csv  # made up: random sequences, of which most bound ones hold the motif TGACTCA
  target: site
  types: {sequence: dna}
  validation: 0.2
train: {epochs: 30, batch_size: 32}
