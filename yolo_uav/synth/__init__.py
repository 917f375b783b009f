"""Data that nobody labels by hand: rendered flights, labels from masks and depth, and captions from labels."""
