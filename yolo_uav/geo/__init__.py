"""Where a camera is, and where its pixels look."""
