// The plot of any two of a sweep's figures against each other, with their Pareto front.

/** The points that no other beats in one of the figures without losing in the other, from the best in the first. */
function paretoFront(points, first, second) {
  const loss = figure => point => point.figures[figure.key] * (figure.maximised ? -1 : 1);
  const [a, b] = [first, second].map(loss), front = [];
  for (const point of [...points].sort((p, q) => a(p) - a(q) || b(p) - b(q))) {
    const last = front.at(-1);
    if (!last || b(point) < b(last) || (b(point) === b(last) && a(point) === a(last))) front.push(point);
  }
  return front;
}

/** Fills the section, with a table that `tableOf(points)` makes. Returns its drawing function. */
function frontView(figures, tableOf) {
  const across = byId("front-x"), upwards = byId("front-y"), colours = byId("front-colour");
  byId("pareto").hidden = false;
  // The objectives come first, and then the figures that an architect most often trades against them.
  const preferred = [...sweep.objectives, "area_mm2", ...figures.map(figure => figure.key)];
  const [firstKey, secondKey] = new Set(preferred.filter(key => figures.some(figure => figure.key === key)));
  for (const [select, key, word] of [[upwards, firstKey, "Up"], [across, secondKey, "Across"]]) {
    select.append(...figures.map(figure => new Option(`${word}: ${figure.title}`, figure.key)));
    select.value = key;
  }
  const colourable = varying.filter(axis => new Set(axis.values).size <= SERIES_COLOURS.length);
  colours.append(...colourable.map(axis => new Option("Colour: " + axis.name, axis.index)));
  colours.selectedIndex = Math.max(0, colourable.findIndex(axis => !axis.numeric));
  colours.hidden = colourable.length === 0;

  function draw() {
    const [xFigure, yFigure] = [across, upwards].map(select => figures.find(figure => figure.key === select.value));
    const shown = sweep.points.filter(point => xFigure.key in point.figures && yFigure.key in point.figures);
    const front = paretoFront(shown.filter(point => point.status === "ok"), yFigure, xFigure);
    const axis = colourable[colours.selectedIndex], categories = [...new Set(axis?.values)];
    const fillOf = value => SERIES_COLOURS[Math.max(0, categories.indexOf(value))];
    const place = point => ({x: point.figures[xFigure.key], y: point.figures[yFigure.key]});
    const dot = point => ({
      ...place(point),
      fill: point.status === "ok" ? fillOf(axis && valueOn(axis, point)) : "#b8c0cc",
      radius: front.includes(point) ? 6 : 3.5,
      describe: () => [
        `${precisely(place(point).y, yFigure)}, ${precisely(place(point).x, xFigure)}`,
        ...everySetting(varying, point),
        point.reason,
      ],
    });
    const [x, y] = [xFigure, yFigure].map(figure => scaleAround(shown.map(point => point.figures[figure.key])));
    const chart = new Chart(byId("front"), {height: 400, margin: {left: 92, right: 40, top: 26, bottom: 42}, x, y});
    const direction = figure => `${figure.title} (${figure.maximised ? "more" : "less"} is better)`;
    chart.xAxis({format: value => precisely(value, xFigure), grid: true});
    chart.yAxis({format: value => precisely(value, yFigure)});
    chart.paint.label(direction(xFigure), (chart.left + chart.right) / 2, chart.bottom + 32, "center");
    chart.paint.label(direction(yFigure), chart.left, 8);
    chart.line(front.map(place), {stroke: colour("ink"), width: 1.25});
    chart.points([...shown.filter(point => !front.includes(point)), ...front].map(dot), {opacity: 0.85});
    const present = categories.filter(value => shown.some(point => valueOn(axis, point) === value));
    byId("front-legend").replaceChildren(
        ...legend(present.map(value => ({name: `${axis.name}=${value}`, fill: fillOf(value)}))));
    byId("front-table").replaceChildren(tableOf(front));
  }
  across.onchange = upwards.onchange = colours.onchange = draw;
  return draw;
}

