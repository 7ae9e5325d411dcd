"""The entry point and flag files for the published experiments. Not installed."""
