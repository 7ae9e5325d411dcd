"""A reader for each format of table. Each returns a `Table`, or a `Sheet` if it has no titles."""
