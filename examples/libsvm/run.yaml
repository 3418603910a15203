# stackfit train examples/libsvm/run.yaml --out runs/libsvm
# stackfit predict runs/libsvm examples/libsvm/points.svm --plugin examples/libsvm/libsvm.py --out labels.csv
plugins: [libsvm.py]
data:
  train: points.svm  # made up: the label tells whether the first two features outweigh the third
  target: label
  validation: 0.2
  libsvm:
    features: 5
train: {epochs: 20}
