"""Recorded object traces: see docs/traces.md."""
