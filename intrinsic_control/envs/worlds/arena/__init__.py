"""The tool-use arena of Control What You Can."""
