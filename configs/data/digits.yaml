# 1,797 handwritten digits as a table of 8x8 pixel counts, which scikit-learn ships.
train: sklearn:digits
target: digit
