"""From scenes to the files of a dataset."""
