"""Runs what Inductor has compiled, without Inductor."""
