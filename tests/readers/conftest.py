import pytest


@pytest.fixture(autouse=True)
def _with_flags(flags):
    """These tests check the fixes that messages offer, as they are typed on the command line."""
