"""The cache of compiled graphs on disk."""
