# Photographs of many sizes, in a folder for each class.
# Data: Caltech 101, by Li, Andreetto, Ranzato and Perona (doi:10.22002/D1.20086, CC BY 4.0): 50 training and
# 20 test images each of airplanes, car_side, grand_piano, helicopter, ketch, Leopards, Motorbikes and watch.
# The data folder is STACKFIT_DATA, or else `data` beside this file.
data:
  train: ${oc.env:STACKFIT_DATA,data}/caltech-8/train
  test: ${oc.env:STACKFIT_DATA,data}/caltech-8/test
  target: label
