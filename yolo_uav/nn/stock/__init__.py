"""Ultralytics' own networks as detectors of ours, so that they get the same crops, tiles, prompts and losses."""
