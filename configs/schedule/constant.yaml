type: constant
