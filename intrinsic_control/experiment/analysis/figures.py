"""A Matplotlib figure that needs no pyplot, and still shows in a notebook. Slow to import."""

import io
from typing import Any

import matplotlib.figure


class Figure(matplotlib.figure.Figure):
    def savefig(self, *given: Any, **options: Any) -> None:
        # Publishers refuse the Type 3 fonts that Matplotlib would embed.
        with matplotlib.rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):
            super().savefig(*given, **options)

    def _repr_png_(self) -> bytes:
        content = io.BytesIO()
        self.savefig(content, format="png")
        return content.getvalue()
