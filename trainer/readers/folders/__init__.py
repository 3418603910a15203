"""The reader of folders of images or sounds, whose subfolders are classes or splits."""
