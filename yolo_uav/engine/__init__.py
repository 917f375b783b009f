"""Training, validation, prediction and checkpoints. Only this package touches Ultralytics' private seams."""
