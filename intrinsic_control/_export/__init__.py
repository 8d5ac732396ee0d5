"""A trained policy as a file, which `experiment` writes and `interop` reads."""
