// What every view uses: elements, numbers, canvases and the tooltip.
// Names from a profile reach the page only as text nodes or drawn text, never as markup.

const PHASES = ["compute", "exchange", "sync", "host"];
const byId = id => document.getElementById(id);
const colour = name => getComputedStyle(document.documentElement).getPropertyValue("--" + name);
const sum = (items, value = x => x) => items.reduce((total, item) => total + value(item), 0);
const largest = (items, value = x => x) => items.reduce((most, item) => Math.max(most, value(item)), 0);
const clamp = (x, least, most) => Math.max(least, Math.min(most, x));
const cyclesOf = costs => sum(PHASES, phase => costs[phase]);
const ratio = (part, whole) => (whole > 0 ? part / whole : 0);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

const grouped = new Intl.NumberFormat("en-US", {maximumFractionDigits: 0});
const count = x => grouped.format(x);
const percent = x => (100 * x).toFixed(1) + "%";
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const brief = x => (x >= 1000 ? count(x) : String(Number(x.toPrecision(3))));

function scaled(x, base, units) {
  let unit = 0;
  for (; x >= base && unit + 1 < units.length; ++unit) x /= base;
  return brief(x) + " " + units[unit];
}
const bytes = x => scaled(x, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const metric = (x, unit) => scaled(x, 1000, ["", "k", "M", "G", "T", "P"].map(prefix => prefix + unit));
const duration = seconds => scaled(seconds * 1e9, 1000, ["ns", "µs", "ms", "s"]);

/** Round values from `from` to `to`, at most about `wanted` of them and at least 1 apart. */
function ticks(from, to, wanted) {
  const rough = Math.max(1, (to - from) / Math.max(1, wanted));
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find(factor => factor * power >= rough);
  const first = Math.ceil(from / step);
  return Array.from({length: Math.floor(to / step) - first + 1}, (_, i) => (first + i) * step + 0);
}

/** The last index whose item passes `test`, which holds for a prefix of the items; -1 if none does. */
function lastIndex(items, test) {
  let low = 0;
  for (let high = items.length; low < high;) {
    const middle = (low + high) >> 1;
    if (test(items[middle])) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/** The phases side by side, in a bar that is full at `full` cycles. */
function phaseBar(costs, full) {
  const bar = element("div", "bar");
  bar.style.width = percent(ratio(cyclesOf(costs), full));
  for (const phase of PHASES) {
    const part = bar.appendChild(element("span", phase));
    part.style.width = percent(ratio(costs[phase], cyclesOf(costs)));
    part.title = `${phase}: ${count(costs[phase])} cycles`;
  }
  return bar;
}

const phaseLegend = label => PHASES.map(phase => element("span", "", element("i", phase), label(phase)));

/** Clears a canvas, and returns a context that draws in CSS pixels. */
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

function pointIn(canvas, event) {
  const bounds = canvas.getBoundingClientRect();
  return [event.clientX - bounds.left, event.clientY - bounds.top];
}

/** Shows the lines that `describe(x, y)` returns, if any, beside the pointer. */
function explainOnHover(canvas, describe) {
  const tip = byId("tip");
  canvas.onmouseleave = () => { tip.hidden = true; };
  canvas.onmousemove = event => {
    const lines = describe(...pointIn(canvas, event));
    tip.hidden = !lines;
    if (!lines) return;
    tip.replaceChildren(...lines.map(line => element("div", "", line)));
    tip.style.left = "0";
    tip.style.left = clamp(event.clientX + 14, 0, innerWidth - tip.offsetWidth - 20) + "px";
    tip.style.top = clamp(event.clientY + 14, 0, innerHeight - tip.offsetHeight - 4) + "px";
  };
}

function offerChips(select, profile, ...before) {
  select.replaceChildren(...before, ...profile.chips.map((_, chip) => new Option("Chip " + chip, chip)));
  select.hidden = profile.chips.length === 1;
}

