"""Each data set, split once and written twice: as files for stackfit, and as ready arrays for the peers."""
