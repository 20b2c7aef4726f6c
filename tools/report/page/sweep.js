// The page of a sweep. Its data is that of results.json, which docs/sweeps.md describes.

/** The figures that get a plot and a column, if any point has them. */
const FIGURES = [
  {key: "seconds", title: "Simulated time", quantity: SECONDS},
  {key: "items_per_second", title: "Items a second", quantity: metricUnits("/s")},
  {key: "bytes_per_second", title: "Bytes a second", quantity: metricUnits("B/s")},
  {key: "flops_per_second", title: "Arithmetic", quantity: metricUnits("FLOP/s")},
  {key: "energy_per_item", title: "Energy an item", quantity: JOULES},
  {key: "energy", title: "Energy", quantity: JOULES},
  {key: "chip_watts", title: "Power of a chip", quantity: WATTS},
  {key: "area_mm2", title: "Area", quantity: AREA},
  {key: "max_tile_bytes", title: "Fullest tile", quantity: BYTES},
];

const [sweep] = takePageData().map(({data}) => data);
const axes = sweep.axes.map((axis, index) => ({...axis, index}));
const anyPointHas = key => sweep.points.some(point => key in point.figures);
const precisely = (value, figure) => withUnit(value, figure.quantity, 4);

/** One list for axes that are tied. Of more than two, it shows only as many as tell its values apart. */
function listOf(tied) {
  const valuesOf = some => tied[0].values.map((_, i) => some.map(axis => axis.values[i]).join(" / "));
  const distinct = some => new Set(valuesOf(some)).size;
  const needed = tied.length <= 2 ? 2 : 1 + tied.findIndex((_, i) => distinct(tied.slice(0, i + 1)) === distinct(tied));
  const shown = tied.slice(0, needed), more = tied.length - shown.length;
  const name = shown.map(axis => axis.name).join(" / ") + (more > 0 ? ` (+${more} tied)` : "");
  return {name, values: valuesOf(shown), index: tied[0].index, numeric: tied[0].numeric, axes: tied, shown};
}

/** The lists that have more than one value. */
const varying = axes.filter(axis => axis.values.length > 1)
    .map(axis => (axis.tie === 0 ? [axis] : axes.filter(other => other.tie === axis.tie)))
    .filter((tied, i, all) => all.findIndex(other => other[0] === tied[0]) === i)
    .map(listOf);
const valueOn = (list, point) => list.values[point.choices[list.index]];
const setting = (list, point) => `${list.name}=${valueOn(list, point)}`;
const everySetting = (lists, point) => lists.flatMap(list => list.axes).map(axis => setting(axis, point));

/** Those that any point has, with any other objectives. With items, the figures of the whole run say nothing more. */
const shownFigures = [
  ...FIGURES,
  ...sweep.objectives.filter(key => !FIGURES.some(figure => figure.key === key))
      .map(key => ({key, title: key, quantity: unitsOf([""], 1)})),
].filter(({key}) => anyPointHas(key))
    .filter(({key}) => key !== "energy" || !anyPointHas("energy_per_item") || sweep.objectives.includes(key))
    .map(figure => ({...figure, maximised: sweep.figures.find(({name}) => name === figure.key)?.maximised}));

/**
 * Groups the points that differ only in `axis`. Each group has a `name`, and `points` in the
 * order of its values. The points of a search seldom differ in so little, so they are all one group.
 */
function seriesAlong(axis) {
  const others = sweep.searched ? [] : varying.filter(other => other !== axis), groups = new Map();
  for (const point of sweep.points) {
    const key = others.map(other => point.choices[other.index]).join();
    if (!groups.has(key)) groups.set(key, {name: others.map(other => setting(other, point)).join(", "), points: []});
    groups.get(key).points.push(point);
  }
  return [...groups.values()];
}

/** Adds the plot of one figure against one axis to `place`. Returns its drawing function, or null if it is empty. */
function plotView(place, figure, axis, allSeries) {
  const lines = allSeries.map(({fill, points}) => points.map(point => {
    const x = point.choices[axis.index], y = point.figures[figure.key];
    const describe = () => [precisely(y, figure), ...everySetting(varying, point)];
    return point.status !== "ok" || y === undefined ? null : {x, y, fill, describe};
  }));
  const known = lines.flat().filter(Boolean);
  if (known.length === 0) return null;
  const x = slotScale(axis.values.length), y = scaleToFit(known.map(point => point.y), figure.quantity);
  const canvas = element("canvas");
  canvas.setAttribute("role", "img");
  canvas.setAttribute("aria-label", `${figure.title} by ${axis.name}`);
  place.append(element("div", "", element("h3", "", figure.title + (y.isLogarithmic ? " (logarithmic)" : "")), canvas));
  return () => {
    const bottom = 12 + 14 * axis.shown.length;
    const chart = new Chart(canvas, {height: 209 + bottom, margin: {left: 86, right: 0, top: 10, bottom}, x, y});
    chart.yAxis({format: value => (value > 0 ? precisely(value, figure) : "0")});
    axis.shown.forEach((each, line) => chart.xAxis({format: index => each.values[index], spacing: 54, line}));
    // Nothing lies between two categories, so no line joins them.
    if (axis.numeric && !sweep.searched) lines.forEach((points, i) => chart.line(points, {stroke: allSeries[i].fill}));
    chart.points(known);
  };
}

/** Adds a section with the plots against one axis. Returns their drawing functions. */
function axisView(axis) {
  const all = seriesAlong(axis);
  const drawn = all.slice(0, SERIES_COLOURS.length).map((series, i) => ({...series, fill: SERIES_COLOURS[i]}));
  const note = all.length > drawn.length ? `The first ${drawn.length} of ${all.length} lines. The table has all.` : "";
  const plots = element("div", "plots");
  const title = "By " + axis.name;
  byId("points").before(element(
      "section", "by-axis", element("div", "heading", element("h2", "", title), element("p", "note", note)), plots,
      element("p", "note legend", ...(drawn.length > 1 ? legend(drawn) : []))));
  // A search has many axes, so each gets plots of the objectives alone.
  const plotted = shownFigures.filter(({key}) => !sweep.searched || sweep.objectives.includes(key));
  return plotted.map(figure => plotView(plots, figure, axis, drawn)).filter(Boolean);
}

function tableOf(points) {
  const shown = shownFigures, hasBars = anyPointHas("compute_cycles");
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

  // A key may break after a dot, so that the figures stay in view.
  const breakable = name => name.split(/(?<=\.)/).flatMap(part => [part, element("wbr")]);
  const head = element("tr", "", ...varying.map(list => element("th", "word wraps", ...breakable(list.name))),
                       ...titles.map(title => element("th", "wraps", title)));
  const body = element("tbody");
  for (const point of points) {
    const settings = varying.map(list => Object.assign(element("td", "word", valueOn(list, point)),
                                                       {title: everySetting([list], point).join("\n")}));
    body.append(element("tr", "", ...settings, ...resultCells(point)));
  }
  return element("table", "", element("thead", "", head), body);
}

byId("name").textContent = sweep.name;
const limits = Object.entries(sweep.limits).map(
    ([key, most]) => "at most " + precisely(most, FIGURES.find(figure => figure.key === key)));
byId("fixed").textContent = [
  ...axes.filter(axis => axis.values.length === 1).map(axis => `${axis.name}=${axis.values[0]}`), ...limits,
].join(", ");
const withResults = sweep.points.filter(point => point.status === "ok").length;
byId("progress").textContent = `${withResults} of ${sweep.points.length} points have results` +
    (sweep.space > sweep.points.length ? `, from a space of ${count(sweep.space)}` : "");
byId("warnings").append(...sweep.warnings.map(warning => element("p", "", `Warning: ${warning}.`)));
byId("warnings").hidden = sweep.warnings.length === 0;
byId("table").append(tableOf(sweep.points));
if (anyPointHas("compute_cycles")) byId("phase-legend").append(...phaseLegend(phase => phase));
drawAtEverySize([
  ...(withResults > 1 && shownFigures.length > 1 ? [frontView(shownFigures, tableOf)] : []),
  ...(withResults > 0 ? varying.flatMap(axisView) : []),
]);
