type: rmsprop
