"""Ways to reach a model. Each is a `ModelApi`, and `Client` adds what they all need."""
