# No layers: the network is chosen to suit the data. `stackfit init` prints it.
layers: null
