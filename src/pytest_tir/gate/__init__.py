"""From scores to a verdict: thresholds and statistics."""
