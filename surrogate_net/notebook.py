"""How results appear in a notebook."""

import base64
import html
import io
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def png_address(figure: Figure) -> str:
    """The picture itself, as an `img` element's `src`."""
    figure.savefig(buffer := io.BytesIO(), format="png", dpi=110)
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


class Shown:
    """As its printed text, and then its figure if it has one."""

    def figure(self) -> Figure | None:
        return None

    def _repr_html_(self) -> str:
        figure = self.figure()
        picture = f'<img src="{png_address(figure)}" style="max-width: 100%">' if figure else ""
        return f"<pre>{html.escape(str(self))}</pre>{picture}"
