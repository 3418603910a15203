"""What suits a dataset, for the settings that the user leaves unsaid."""
