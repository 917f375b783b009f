"""Datasets, read in place, and the training crops cut from them."""
