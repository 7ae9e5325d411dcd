"""The built-in embeddings, a file each. The registry finds whatever is added here."""
