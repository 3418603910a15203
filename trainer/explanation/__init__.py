"""Why a model predicts what it does: for one sample, and for one column over many samples."""
