"""Image sets on disk, and how an image becomes a network's input."""
