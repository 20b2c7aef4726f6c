// A scale maps values to shares of an axis, from 0 at its start to 1 at its end. Each has `share(value)`, its inverse
// `value(share)`, and `ticks(wanted)`, which gives the values to label when there is room for about `wanted` labels.

/** The least of 1, 2 or 5 times a power of ten that is at least `rough`. */
function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find(factor => factor * power >= rough);
}

/** The multiples of a round step from `from` to `to`. The step is at least 1, since the values count things. */
function wholeTicks(from, to, wanted) {
  const step = roundStep(Math.max(1, (to - from) / Math.max(1, wanted)));
  const first = Math.ceil(from / step);
  // Adding 0 turns -0, which would be printed with its sign, into 0.
  return Array.from({length: Math.floor(to / step) - first + 1}, (_, i) => (first + i) * step + 0);
}

function linearScale(from, to, ticks = wanted => wholeTicks(from, to, wanted)) {
  return {share: value => (value - from) / (to - from), value: share => from + share * (to - from), ticks};
}

/** Spans the powers of ten that enclose the values, and has a tick at each. It ignores 0 and infinity. */
function logScale(values) {
  const logs = values.map(Math.log10).filter(Number.isFinite);
  const first = Math.floor(logs.reduce((a, b) => Math.min(a, b)));
  const last = Math.max(first + 1, Math.ceil(logs.reduce((a, b) => Math.max(a, b))));
  return {
    isLogarithmic: true,
    share: value => (Math.log10(value) - first) / (last - first),
    value: share => 10 ** (first + share * (last - first)),
    // Parsing gives the nearest double to a negative power, which `**` may miss.
    ticks: () => Array.from({length: last - first + 1}, (_, i) => Number(`1e${first + i}`)),
  };
}

/** Gives each of the indices below `size` an equal slot, and puts the index in the middle of it. */
function slotScale(size) {
  return {
    share: index => (index + 0.5) / size,
    value: share => clamp(Math.floor(share * size), 0, size - 1),
    ticks: wanted => wholeTicks(0, size - 1, wanted),
  };
}

/**
 * A scale for values of a quantity that are 0 or more. It runs from 0 to a tick that is round in the quantity's own
 * unit, such as 20 KiB. If the values span over two powers of ten, it is logarithmic.
 */
function scaleToFit(values, quantity) {
  const least = values.reduce((a, b) => Math.min(a, b)), most = largest(values);
  if (least > 0 && most > 100 * least) return logScale(values);
  const unit = unitFor(most, quantity).size, step = unit * roundStep(Math.max(most / unit, 1) / 5);
  const steps = Math.max(1, Math.ceil(most / step));
  return linearScale(0, steps * step, () => Array.from({length: steps + 1}, (_, i) => i * step));
}

/** A scale with round ticks that just encloses the values, for a plot of points. It need not start at 0. */
function scaleAround(values) {
  if (values.length === 0) return linearScale(0, 1);
  const least = values.reduce((a, b) => Math.min(a, b)), most = largest(values);
  if (least > 0 && most > 100 * least) return logScale(values);
  const step = roundStep(Math.max(most - least, most / 100) / 6 || 1), margin = step / 10;
  const first = Math.max(0, Math.floor((least - margin) / step)), last = Math.ceil((most + margin) / step);
  const ticks = Array.from({length: last - first + 1}, (_, i) => (first + i) * step);
  return linearScale(first * step, last * step, () => ticks);
}

