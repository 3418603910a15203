type: plateau
