"""A run's output folder: what is written there, and what a later run may take from it.

Saved rows come from two places. The `journal` has those of an unfinished run, and `finished_run`
those of `results.json`, which `matching` pairs with the rows of the new run. Both give `SavedRows`,
on which `reuse` alone decides. Before any are used, `repeating` computes a few episodes again.
"""
