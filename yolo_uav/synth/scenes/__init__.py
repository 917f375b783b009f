"""What there is to see, made from a seed as plain arrays. Nothing here needs Blender."""
