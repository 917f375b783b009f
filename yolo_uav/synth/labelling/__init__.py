"""`annotate`: boxes and masks from a class mask and a depth image (UEMM-Air, section III-C)."""
