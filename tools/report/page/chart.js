// The chart library of all pages: canvases, axes, lines, points, columns, legends and tooltips.
// A user's names reach the page only as text nodes or drawn text, never as markup.

/** Colours that tell the lines of one chart apart. */
const SERIES_COLOURS = [
  "#2b6fd6", "#e8890c", "#22a58b", "#d1517f", "#7a5bd0", "#8a6d3b",
  "#3bb4e0", "#c23a3a", "#7fa62b", "#4a5568", "#e28ac9", "#123a78",
];

/** Clears a canvas, and returns a context that draws in CSS pixels, with functions for boxes and text. */
function painter(canvas, height) {
  const width = canvas.clientWidth;
  canvas.style.height = height + "px";
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = "11px system-ui, sans-serif";
  context.textBaseline = "middle";
  const box = (fill, x, y, w, h) => {
    context.fillStyle = fill;
    context.fillRect(x, y, w, h);
  };
  const soft = colour("soft");
  const label = (text, x, y, align = "left", fill = soft) => {
    context.fillStyle = fill;
    context.textAlign = align;
    context.fillText(text, x, y);
  };
  return {context, width, box, label};
}

/** The place of a mouse event on a canvas, in CSS pixels. */
function pointIn(canvas, event) {
  const bounds = canvas.getBoundingClientRect();
  return [event.clientX - bounds.left, event.clientY - bounds.top];
}

/** Shows the lines of text that `describe(x, y)` returns, if any, beside the pointer. The first line is the title. */
function explainOnHover(canvas, describe) {
  const tip = byId("tip");
  canvas.onmouseleave = () => { tip.hidden = true; };
  canvas.onmousemove = event => {
    const lines = describe(...pointIn(canvas, event));
    tip.hidden = !lines;
    if (!lines) return;
    tip.replaceChildren(...lines.map(line => element("div", "", line)));
    // The tip is measured at the left edge, where the window does not squeeze it.
    tip.style.left = "0";
    tip.style.left = clamp(event.clientX + 14, 0, innerWidth - tip.offsetWidth - 20) + "px";
    tip.style.top = clamp(event.clientY + 14, 0, innerHeight - tip.offsetHeight - 4) + "px";
  };
}

/** The children for an element of class "legend". Each entry has a `name` and a `fill`. */
function legend(entries) {
  return entries.map(({name, fill}) => {
    const swatch = element("i");
    swatch.style.background = fill;
    return element("span", "", swatch, name);
  });
}

/** Runs the drawing functions now, and again whenever the window changes size. */
function drawAtEverySize(drawings) {
  window.onresize = () => drawings.forEach(draw => draw());
  window.onresize();
}

/**
 * One drawing on a canvas, which the constructor clears. `x` and `y` are scales. They span the canvas without its
 * `margin`, which has `left`, `right`, `top` and `bottom` in pixels. Methods take values, and not pixels.
 */
class Chart {
  constructor(canvas, {height, margin, x, y}) {
    Object.assign(this, {canvas, x, y, paint: painter(canvas, height), marks: []});
    this.left = margin.left;
    this.right = Math.max(this.left + 1, this.paint.width - margin.right);
    this.top = margin.top;
    this.bottom = height - margin.bottom;
  }

  /** The pixel column of a value. Infinity lies in the right margin. */
  xOf(value) {
    return value === Infinity ? this.paint.width - 40 : this.left + this.x.share(value) * (this.right - this.left);
  }

  /** The pixel row of a value. */
  yOf(value) { return this.bottom - this.y.share(value) * (this.bottom - this.top); }

  /** The value at a pixel column. */
  xAt(pixel) { return this.x.value((pixel - this.left) / (this.right - this.left)); }

  /**
   * Labels the ticks with `format(value)`, about `spacing` pixels apart, and rules a line at each if `grid` is set.
   * The labels go below the chart, or with `above` at its top, beside their lines. `name` stands at their left.
   * Further calls can add further `line`s of labels below.
   */
  xAxis({format, spacing = 110, grid = false, above = false, name = "", line = 0}) {
    const {box, label, width, context} = this.paint, rule = colour("line");
    const row = above ? this.top + 6 : this.bottom + 12 + 14 * line;
    const ticks = this.x.ticks((this.right - this.left) / spacing);
    const room = ticks.length > 1 ? this.xOf(ticks[1]) - this.xOf(ticks[0]) - 4 : this.right - this.left;
    for (const tick of ticks) {
      const x = this.xOf(tick), text = this.shortened(format(tick), room), size = context.measureText(text).width;
      if (grid) box(rule, Math.round(x), this.top, 1, this.bottom - this.top);
      if (above && x + 4 + size <= width) label(text, Math.round(x) + 4, row);
      if (!above && x + size / 2 <= width) label(text, x, row, "center");
    }
    label(name, this.left - 8, row, "right");
  }

  /** Rules a line at each tick, and labels it with `format(value)`. */
  yAxis({format}) {
    const {box, label, width} = this.paint, rule = colour("line");
    for (const tick of this.y.ticks((this.bottom - this.top) / 40)) {
      box(rule, this.left, Math.round(this.yOf(tick)), width, 1);
      label(format(tick), this.left - 8, this.yOf(tick), "right");
    }
  }

  /** Joins the points, each of which has an `x` and a `y`. A null in their place leaves a gap. */
  line(points, {stroke, width = 2}) {
    const context = this.paint.context;
    context.beginPath();
    points.forEach((point, i) => {
      if (point) context[points[i - 1] ? "lineTo" : "moveTo"](this.xOf(point.x), this.yOf(point.y));
    });
    context.strokeStyle = stroke;
    context.lineWidth = width;
    context.stroke();
  }

  /**
   * Draws a disc for each point. A point has an `x`, a `y`, a `fill`, perhaps a `radius` in pixels, and `describe()`,
   * which gives the lines of its tooltip. Where discs overlap, the last one drawn answers.
   */
  points(points, {opacity = 1} = {}) {
    const context = this.paint.context;
    context.globalAlpha = opacity;
    for (const {x, y, fill, radius = 3.5, describe} of points) {
      const mark = {x: this.xOf(x), y: this.yOf(y), radius, describe};
      this.marks.push(mark);
      context.beginPath();
      context.arc(mark.x, mark.y, radius, 0, 2 * Math.PI);
      context.fillStyle = fill;
      context.fill();
    }
    context.globalAlpha = 1;
    explainOnHover(this.canvas, (x, y) =>
        this.marks.findLast(mark => Math.hypot(mark.x - x, mark.y - y) <= mark.radius + 2)?.describe());
  }

  /** Shares the chart's width between the values, and fills a column up to each. */
  columns(values, {fill}) {
    const context = this.paint.context, each = (this.right - this.left) / values.length;
    context.beginPath();
    values.forEach((value, i) => {
      context.rect(this.left + i * each, this.yOf(value), each, this.bottom - this.yOf(value));
    });
    context.fillStyle = fill;
    context.fill();
  }

  /** Marks a value of `x` with a vertical line. */
  cursor(value) { this.paint.box(colour("ink"), this.xOf(value), this.top, 1, this.bottom - this.top); }

  /** The text, or else as much of its start as fits in `room` pixels with an ellipsis. */
  shortened(text, room) {
    const fits = candidate => this.paint.context.measureText(candidate).width <= room;
    if (fits(text)) return text;
    const letters = [...text], cutAt = length => letters.slice(0, length).join("") + "…";
    return cutAt(Math.max(1, lastIndex([...letters.keys()], length => fits(cutAt(length)))));
  }
}

