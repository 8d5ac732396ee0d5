"""One colour for each task or option, the same in every picture."""

import colorsys

# The first six are from the palette of Okabe and Ito, which colour-blind readers can tell apart.
_FIRST = "0072b2 e69f00 009e73 d55e00 cc79a7 56b4e9 b2182b 8c564b 5e3c99 bcbd22"
_GOLDEN = (5**0.5 - 1) / 2


def colour(number: int) -> str:
    """As "#rrggbb". It does not depend on how many there are."""
    if number < len(first := _FIRST.split()):
        return f"#{first[number]}"
    rgb = colorsys.hls_to_rgb(number * _GOLDEN % 1, (0.3, 0.7, 0.5)[number % 3], 0.75)
    return "#" + bytes(round(255 * x) for x in rgb).hex()
