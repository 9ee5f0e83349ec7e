"""May this ship? A log against a policy."""
