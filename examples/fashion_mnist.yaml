# Ten kinds of clothing in grey images of 28 x 28, straight from IDX files.
# Data: Fashion-MNIST, by Xiao, Rasul and Vollgraf (Zalando, MIT licence): `apt install dataset-fashion-mnist`.
# The data folder is STACKFIT_DATA, or else where Debian puts it.
data:
  train:
    image: ${oc.env:STACKFIT_DATA,/usr/share/datasets}/fashion-mnist/train-images-idx3-ubyte.gz
    label: ${oc.env:STACKFIT_DATA,/usr/share/datasets}/fashion-mnist/train-labels-idx1-ubyte.gz
  test:
    image: ${oc.env:STACKFIT_DATA,/usr/share/datasets}/fashion-mnist/t10k-images-idx3-ubyte.gz
    label: ${oc.env:STACKFIT_DATA,/usr/share/datasets}/fashion-mnist/t10k-labels-idx1-ubyte.gz
  target: label
train: {epochs: 5}
