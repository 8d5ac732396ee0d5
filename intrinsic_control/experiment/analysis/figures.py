"""A Matplotlib figure that needs no pyplot, and still shows in a notebook. Slow to import."""

import io

import matplotlib.figure


class Figure(matplotlib.figure.Figure):
    def _repr_png_(self) -> bytes:
        content = io.BytesIO()
        self.savefig(content, format="png")
        return content.getvalue()
