"""Draws the comparison as bars, in SVG."""

TITLES = {
    "start": "One-call run",
    "chain": "Each call in a chain",
    "fanout": "Each call in a fan-out",
    "memory": "Peak memory",
}
LABELS, PANEL, BAR, ROW, TOP = 170, 190, 110, 26, 40


def write_chart(path, results, formats):
    """The first of `results` is highlighted."""
    shapes = [f'<text x="10" y="{TOP + row * ROW + 14}">{name}</text>' for row, name in enumerate(results)]
    for column, (key, title) in enumerate(TITLES.items()):
        left, most = LABELS + column * PANEL, max(found.get(key, 0) for found in results.values())
        shapes.append(f'<text x="{left}" y="24" font-weight="bold">{title}</text>')
        for row, found in enumerate(results.values()):
            if key in found:
                top, width, colour = TOP + row * ROW, round(BAR * found[key] / most, 1), "#9aa5b1" if row else "#d9480f"
                shapes.append(f'<rect x="{left}" y="{top}" width="{width}" height="18" fill="{colour}"/>')
                shapes.append(f'<text x="{left + width + 5}" y="{top + 14}">{formats[key].format(found[key])}</text>')
    size = f'width="{LABELS + len(TITLES) * PANEL}" height="{TOP + len(results) * ROW + 8}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    path.write_text("\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"]))
