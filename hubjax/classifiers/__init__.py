"""The built-in classifiers, a file each. The registry finds whatever is added here."""
