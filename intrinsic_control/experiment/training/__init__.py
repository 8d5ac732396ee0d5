"""Rollouts, training and evaluation as pure functions."""
