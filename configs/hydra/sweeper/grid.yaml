# Hydra's `basic` sweeper, but open to the keys of a search, such as `n_trials`.
params: null
