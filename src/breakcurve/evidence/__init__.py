"""What a log shows, settled once for every analysis: `resolve(log)` gives its `Evidence`."""
