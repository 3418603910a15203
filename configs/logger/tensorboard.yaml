type: tensorboard
