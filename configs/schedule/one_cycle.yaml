type: one_cycle
