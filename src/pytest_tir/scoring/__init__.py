"""From a response to a score: answer kinds, extraction, scorers and the judge."""
