// The page of a sweep. Its data has a `name`, `axes` that each have a `name` and `values`, and `points`. A point has
// `choices`, which index the values of each axis, a `status`, a `reason`, and `figures` by their CSV column.

/** The figures that get a plot and a column, if any point has them. */
const FIGURES = [
  {key: "seconds", title: "Simulated time", quantity: SECONDS},
  {key: "items_per_second", title: "Items a second", quantity: metricUnits("/s")},
  {key: "bytes_per_second", title: "Bytes a second", quantity: metricUnits("B/s")},
  {key: "flops_per_second", title: "Arithmetic", quantity: metricUnits("FLOP/s")},
  {key: "max_tile_bytes", title: "Fullest tile", quantity: BYTES},
];

const [sweep] = takePageData().map(({data}) => data);
const axes = sweep.axes.map((axis, index) => ({...axis, index}));
const varying = axes.filter(axis => axis.values.length > 1);
const anyPointHas = key => sweep.points.some(point => key in point.figures);
const valueOn = (axis, point) => axis.values[point.choices[axis.index]];
const setting = (axis, point) => `${axis.name}=${valueOn(axis, point)}`;
const precisely = (value, figure) => withUnit(value, figure.quantity, 4);

/** Groups the points that differ only in `axis`. Each group has a `name`, and `points` in the order of its values. */
function seriesAlong(axis) {
  const others = varying.filter(other => other !== axis), groups = new Map();
  for (const point of sweep.points) {
    const key = others.map(other => point.choices[other.index]).join();
    if (!groups.has(key)) groups.set(key, {name: others.map(other => setting(other, point)).join(", "), points: []});
    groups.get(key).points.push(point);
  }
  return [...groups.values()];
}

/** Adds the plot of one figure against one axis to `place`. Returns its drawing function, or null if it is empty. */
function plotView(place, figure, axis, allSeries) {
  const lines = allSeries.map(({name, fill, points}) => points.map((point, x) => {
    const y = point.figures[figure.key];
    const describe = () => [precisely(y, figure), setting(axis, point), name];
    return y === undefined ? null : {x, y, fill, describe};
  }));
  const known = lines.flat().filter(Boolean);
  if (known.length === 0) return null;
  const x = slotScale(axis.values.length), y = scaleToFit(known.map(point => point.y), figure.quantity);
  const canvas = element("canvas");
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", `${figure.title} by ${axis.name}`);
  place.append(element("div", "", element("h3", "", figure.title + (y.isLogarithmic ? " (logarithmic)" : "")), canvas));
  return () => {
    const chart = new Chart(canvas, {height: 235, margin: {left: 86, right: 0, top: 10, bottom: 26}, x, y});
    chart.yAxis({format: value => (value > 0 ? precisely(value, figure) : "0")});
    chart.xAxis({format: index => axis.values[index], spacing: 54});
    lines.forEach((points, i) => chart.line(points, {stroke: allSeries[i].fill}));
    chart.points(known);
  };
}

/** Adds a section with the plots against one axis. Returns their drawing functions. */
function axisView(axis) {
  const all = seriesAlong(axis);
  const drawn = all.slice(0, SERIES_COLOURS.length).map((series, i) => ({...series, fill: SERIES_COLOURS[i]}));
  const note = all.length > drawn.length ? `The first ${drawn.length} of ${all.length} lines. The table has all.` : "";
  const plots = element("div", "plots");
  byId("points").before(element(
      "section", "", element("div", "heading", element("h2", "", "By " + axis.name), element("p", "note", note)), plots,
      element("p", "note legend", ...(drawn.length > 1 ? legend(drawn) : []))));
  return FIGURES.map(figure => plotView(plots, figure, axis, drawn)).filter(Boolean);
}

function showPoints() {
  const shown = FIGURES.filter(figure => anyPointHas(figure.key)), hasBars = anyPointHas("compute_cycles");
  const cycles = point => point.figures.cycles ?? 0, most = largest(sweep.points, cycles);
  const costs = point => Object.fromEntries(PHASES.map(phase => [phase, point.figures[phase + "_cycles"] ?? 0]));
  const titles = [...(hasBars ? [""] : []), "Cycles", ...shown.map(figure => figure.title)];

  function resultCells(point) {
    if (point.status !== "ok") {
      const cell = element("td", "text worse", point.status + (point.reason ? ": " + point.reason : ""));
      cell.colSpan = titles.length;
      return [cell];
    }
    const text = figure => (figure.key in point.figures ? precisely(point.figures[figure.key], figure) : "");
    return [
      ...(hasBars ? [element("td", "chart", phaseBar(costs(point), most))] : []),
      element("td", "", count(cycles(point))),
      ...shown.map(figure => element("td", "", text(figure))),
    ];
  }

  const head = element("tr", "", ...varying.map(axis => element("th", "text", axis.name)),
                       ...titles.map(title => element("th", "", title)));
  const body = element("tbody");
  for (const point of sweep.points) {
    const settings = varying.map(axis => element("td", "text", valueOn(axis, point)));
    body.append(element("tr", "", ...settings, ...resultCells(point)));
  }
  byId("table").append(element("table", "", element("thead", "", head), body));
  if (hasBars) byId("phase-legend").append(...phaseLegend(phase => phase));
}

byId("name").textContent = sweep.name;
byId("fixed").textContent =
    axes.filter(axis => axis.values.length === 1).map(axis => `${axis.name}=${axis.values[0]}`).join(", ");
byId("progress").textContent =
    `${sweep.points.filter(point => point.status === "ok").length} of ${sweep.points.length} points have results`;
showPoints();
drawAtEverySize(anyPointHas("seconds") ? varying.flatMap(axisView) : []);
