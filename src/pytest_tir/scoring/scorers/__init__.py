"""One file for each kind of answer: how it is read, and the rule that scores it."""
