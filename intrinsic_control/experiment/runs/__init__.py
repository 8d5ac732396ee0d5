"""Configurations, the command line, and the runner that trains into a run folder."""
