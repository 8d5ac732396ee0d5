"""Functions from one `Env` to another."""
