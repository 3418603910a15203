"""Users' own code, as `_target_` names it: what may run, how it is built, and whom a failure is told of."""
