"""Other libraries' environments behind the `Env` contract."""
