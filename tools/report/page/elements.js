// What every page uses: its data, elements, and numbers with their units.

const byId = id => document.getElementById(id);
const colour = name => getComputedStyle(document.documentElement).getPropertyValue("--" + name);
const sum = (items, value = x => x) => items.reduce((total, item) => total + value(item), 0);
const largest = (items, value = x => x) => items.reduce((most, item) => Math.max(most, value(item)), 0);
const clamp = (x, least, most) => Math.max(least, Math.min(most, x));
const ratio = (part, whole) => (whole > 0 ? part / whole : 0);

/** Removes the JSON that the page carries, and returns each piece's `data` with the `path` that it came from. */
function takePageData() {
  return [...document.querySelectorAll("script[data-path]")].map(script => {
    script.remove();
    return {data: JSON.parse(script.textContent), path: script.dataset.path};
  });
}

/** A child that is a string becomes a text node, so a user's names can never be taken for markup. */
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
const brief = (x, digits = 3) => (x >= 1000 ? count(x) : String(Number(x.toPrecision(digits))));

/** A quantity is a list of units from the smallest up, each with a `name` and a `size`. */
const unitsOf = (names, base, smallest = 1) => names.map((name, i) => ({name, size: smallest * base ** i}));
const metricUnits = unit => unitsOf(["", "k", "M", "G", "T", "P"].map(prefix => prefix + unit), 1000);
const BYTES = unitsOf(["B", "KiB", "MiB", "GiB", "TiB"], 1024);
const SECONDS = unitsOf(["ns", "µs", "ms", "s"], 1000, 1e-9);
const JOULES = unitsOf(["pJ", "nJ", "µJ", "mJ", "J", "kJ"], 1000, 1e-12);
const WATTS = unitsOf(["mW", "W", "kW"], 1000, 1e-3);
const AREA = unitsOf(["mm²"], 1);

/** The largest unit of which `x` is at least one. The margin absorbs rounding, so that 1 µs is not "1,000 ns". */
const unitFor = (x, quantity) => quantity.findLast(unit => x >= unit.size * (1 - 1e-12)) ?? quantity[0];

function withUnit(x, quantity, digits = 3) {
  const unit = unitFor(x, quantity);
  return `${brief(x / unit.size, digits)} ${unit.name}`;
}
const bytes = x => withUnit(x, BYTES);
const metric = (x, unit) => withUnit(x, metricUnits(unit));
const duration = seconds => withUnit(seconds, SECONDS);
const joules = x => withUnit(x, JOULES);
const watts = x => withUnit(x, WATTS);
const area = x => withUnit(x, AREA);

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

