"""From files to named fields: the readers, and the values that they and the encoders pass on."""
