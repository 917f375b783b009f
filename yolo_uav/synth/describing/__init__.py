"""`caption`: captions and referring expressions from labels (UEMM-Air, section III-D)."""
