"""The tools that a model may call, and the loop that serves them."""
