"""The hook robot of Control What You Can."""
