type: step
