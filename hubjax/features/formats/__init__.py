"""The formats of feature files, a module each."""
