"""ASR@N past the attempts that were run. docs/methods/forecast.md has the model and its record."""
