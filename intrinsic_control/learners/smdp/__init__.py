"""Trains one policy from one stream of transitions. Nothing here knows of a hierarchy."""
