"""Terminal, HTML, Markdown, LaTeX, JSON and picture views of the same results."""
