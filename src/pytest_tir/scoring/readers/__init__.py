"""A reader for each kind of answer: it finds where a passage mentions one."""
