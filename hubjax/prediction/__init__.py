"""One task that a user brings: a few labelled rows, and rows to label."""
