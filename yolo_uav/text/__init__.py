"""Class names, their synonyms and their text embeddings."""
