"""Which trial is next, evaluating it, recording it, and when to stop. Runs, rescoring and merging share it."""
