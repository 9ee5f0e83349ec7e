"""Capability scaling: the ASR of attacker and target pairs that were never run."""
