# The default network, with a small frozen pretrained encoder for each text and image. `stackfit init` prints it.
layers: null
pretrained: true
