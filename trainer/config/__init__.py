"""From a run file and overrides to a validated `RunConfig`, with the place of every setting."""
