"""Base training of a backbone. Every step is a function of the seed and the step's number."""
