"""What every page must do on a phone and on a laptop, in light and in dark."""

import os
from itertools import product

_TOO_WIDE = "all => all.filter(each => each.scrollWidth > each.clientWidth).map(each => each.className || each.tagName)"
_INK_AND_PAPER = (
    "['color', 'backgroundColor'].map(key => +getComputedStyle(document.body)[key].match(/\\d+/)[0])"
)


def assert_fits_every_screen(page, name, parts="html, .card, .scroll, .outcome, .dock form"):
    """None of `parts` has to be scrolled sideways, and the colours follow the scheme.

    If TEST_SCREENSHOTS names a folder, a picture of each screen is saved there.
    """
    for width, scheme in product((390, 1280), ("dark", "light")):
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.locator(parts).evaluate_all(_TOO_WIDE) == []
        ink, paper = page.evaluate(_INK_AND_PAPER)
        assert (paper - ink if scheme == "light" else ink - paper) > 180
        if folder := os.environ.get("TEST_SCREENSHOTS"):
            page.screenshot(path=f"{folder}/{name}-{width}-{scheme}.png")
