"""Cuts a graph into pieces, so that what repeats in it is compiled once."""
