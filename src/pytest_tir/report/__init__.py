"""A summary for people: the terminal, Markdown and HTML."""
