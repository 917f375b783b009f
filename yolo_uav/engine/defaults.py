"""Defaults of arguments that the engine depends on too. `options` reads this, so it imports nothing."""

CONF = 0.25
"""Of `predict`. Validation plots what would reach it, and calibration keeps the background under it."""
