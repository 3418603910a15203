# The same digits as 8x8 images.
train: sklearn:digit-images
target: digit
