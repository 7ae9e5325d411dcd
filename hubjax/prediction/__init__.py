"""One task that a user brings: a few labelled examples, and items to label.

Start at `workflow.py`. In the papers' words, examples are supports and items are queries.
"""
