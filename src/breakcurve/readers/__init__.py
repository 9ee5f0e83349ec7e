"""Open whatever the user has as an `AttemptLog`: harness logs, plain tables and run folders."""
