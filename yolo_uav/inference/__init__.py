"""From a network's candidates to the boxes that a user gets."""
