# The teacher of student.yaml: the default convolutional network, on scikit-learn's 8x8 digits.
data: digit_images
train: {epochs: 20}
