"""What a method is, what it is told and returns, and how two of them make a pipeline."""
