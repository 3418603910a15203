# With -m: eight kinds of the default network for a table, each on five folds. The result is their best mix.
folds: 5
params:
  network.variant: [usual, binned, periodic, swapped]
  data.scaling: [robust, standard]
