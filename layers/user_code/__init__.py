"""Users' own code, as `_target_` names it: what may run, how it is built, and which setting a failure is blamed on."""
