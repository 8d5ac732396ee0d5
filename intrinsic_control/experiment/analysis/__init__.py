"""Learning curves, diagnostics, pictures and videos."""
