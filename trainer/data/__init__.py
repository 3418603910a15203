"""From files to named fields, and through fitted encoders to arrays. No torch here."""
