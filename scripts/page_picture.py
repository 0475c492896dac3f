"""Prints an HTML page of qprof's as SVG, as Chromium lays it out. This makes the README's picture.

    python3 -m scripts.page_picture build/qprof.html > docs/page.svg
"""

import sys
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

from harness.browser import Browser

WIDTH, HEIGHT = 1100, 420

# A canvas keeps only pixels, so this notes what is drawn on each. Setting its size clears it.
WATCH_CANVASES = """
const pen = CanvasRenderingContext2D.prototype;
const { scale, fillRect, fillText } = pen;
pen.scale = function (...factors) {
  this.canvas.shapes = [];
  scale.apply(this, factors);
};
pen.fillRect = function (x, y, width, height) {
  this.canvas.shapes.push({ x, y, width, height, fill: this.fillStyle, opacity: this.globalAlpha });
  fillRect.call(this, x, y, width, height);
};
pen.fillText = function (text, x, y) {
  const { width } = this.measureText(text);
  this.canvas.shapes.push({ text, x, y, width, fill: this.fillStyle, size: parseFloat(this.font) });
  fillText.call(this, text, x, y);
};
"""

# Every visible box and text, in the order of painting. A text's y is that of its middle.
LIST_SHAPES = """
[document.body, ...document.body.querySelectorAll("*")].flatMap((element) => {
  if (!element.checkVisibility({ visibilityProperty: true })) return [];
  const style = getComputedStyle(element);
  const { x, y, width, height } = element.getBoundingClientRect();
  const shapes = [{ x, y, width, height, fill: style.backgroundColor }];
  const edge = (side) => parseFloat(style[`border${side}Width`]);
  const [top, bottom, left, right] = ["Top", "Bottom", "Left", "Right"].map(edge);
  shapes.push(
    { x, y, width, height: top, fill: style.borderTopColor },
    { x, y: y + height - bottom, width, height: bottom, fill: style.borderBottomColor },
    { x, y, width: left, height, fill: style.borderLeftColor },
    { x: x + width - right, y, width: right, height, fill: style.borderRightColor });
  if (element.type === "checkbox") shapes.push({ x, y, width, height, fill: "#ddd" });
  const font = { fill: style.color, size: parseFloat(style.fontSize), weight: style.fontWeight };
  if (element.placeholder)
    shapes.push({ ...font, text: element.placeholder, x: x + 9, y: y + height / 2, fill: "#888" });
  for (const node of element.childNodes) {
    if (node.nodeType !== Node.TEXT_NODE || !node.data.trim()) continue;
    const range = new Range();
    range.selectNode(node);
    const { x, y, width, height } = range.getBoundingClientRect();
    shapes.push({ ...font, text: node.data, x, y: y + height / 2, width });
  }
  for (const shape of element.shapes ?? [])
    shapes.push({ ...shape, x: shape.x + x, y: shape.y + y });
  return shapes;
})
"""


def to_svg(shape: dict[str, Any]) -> str:
    paint = f'x="{shape["x"]:.4g}" y="{shape["y"]:.4g}" fill="{shape["fill"]}"'
    if "text" in shape:
        # The reader's font may be wider than the one that the page was laid out with.
        fit = f' textLength="{shape["width"]:.4g}" lengthAdjust="spacingAndGlyphs"' \
            if "width" in shape else ""
        text = escape(shape["text"]).replace(" ", "&#160;")  # SVG drops spaces at the ends.
        return (f'<text {paint} dy=".35em" font-size="{shape["size"]}" '
                f'font-weight="{shape.get("weight", 400)}"{fit}>{text}</text>\n')
    if shape["fill"] == "rgba(0, 0, 0, 0)" or not shape["width"] or not shape["height"]:
        return ""
    opacity = f' opacity="{shape["opacity"]:.2g}"' if shape.get("opacity", 1) < 1 else ""
    return f'<rect {paint} width="{shape["width"]:.4g}" height="{shape["height"]:.4g}"{opacity}/>\n'


def main() -> None:
    viewport = {"width": WIDTH, "height": HEIGHT}
    with Browser(120) as browser, browser.open(Path(sys.argv[1]), viewport=viewport) as page:
        page.call("addInitScript", WATCH_CANVASES)
        page.call("reload")
        page.call("waitForFunction", "document.querySelector('#panels canvas')?.shapes?.length")
        shapes = page.evaluate(LIST_SHAPES)
    print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" '
          'font-family="system-ui, sans-serif">')
    print("".join(map(to_svg, shapes)) + "</svg>")


if __name__ == "__main__":
    main()
