"""From images to feature sets."""
