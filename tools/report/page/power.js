// Energy, area, and power over time.

/** A bar and its legend, for amounts that have a `total` and parts. */
function partsView(amounts, format) {
  const parts = Object.entries(amounts).filter(([name]) => name !== "total").map(([name, amount], i) => ({
    amount,
    name: `${name.replace("_", " ")} ${percent(ratio(amount, amounts.total))} (${format(amount)})`,
    fill: SERIES_COLOURS[i % SERIES_COLOURS.length],
  })).filter(part => part.amount > 0);
  const bar = element("div", "bar");
  for (const {amount, name, fill} of parts) {
    const piece = bar.appendChild(element("span"));
    Object.assign(piece.style, {width: percent(ratio(amount, amounts.total)), background: fill});
    piece.title = name;
  }
  return [bar, element("p", "note legend", ...legend(parts))];
}

/** Fills the section on energy, or hides it for a profile that has none. Returns its drawing function. */
function powerView(profile) {
  byId("energy").hidden = !profile.energy;
  if (!profile.energy) return () => {};
  byId("energy-parts").replaceChildren(...partsView(profile.energy, joules));
  const {total, memory, logic, exchange, rest} = profile.area_mm2;
  byId("area-parts").replaceChildren(...partsView({total, memory, logic, exchange, rest}, area));
  byId("power-warning").textContent = profile.power_warning ? `Warning: ${profile.power_warning}.` : "";

  const canvas = byId("power"), limit = profile.machine.limit_watts, end = profile.cycles.total;
  const all = profile.chips.flatMap(({power}, chip) => (power?.watts.length ? [{
    ...power, chip, name: "Chip " + chip, fill: SERIES_COLOURS[chip % SERIES_COLOURS.length],
  }] : []));
  byId("power-over-time").hidden = all.length === 0 || end === 0;
  if (byId("power-over-time").hidden) return () => {};
  const select = byId("power-chip"), highest = largest(all, line => largest(line.watts));
  offerChips(select, profile, new Option("Each chip", ""));
  // A limit that is far above all the lines would flatten them.
  const y = scaleToFit([0, limit < 4 * highest ? Math.max(highest, limit) : highest], WATTS);

  select.onchange = () => {
    const lines = all.filter(line => select.value === "" || line.chip === Number(select.value));
    const hasLegend = all.length > 1 && lines.length <= SERIES_COLOURS.length;
    byId("power-legend").replaceChildren(...(hasLegend ? legend(lines) : []));
    const chart = new Chart(canvas, {height: 200, margin: {left: 72, right: 0, top: 10, bottom: 24},
                                     x: linearScale(0, end), y});
    chart.yAxis({format: value => (value > 0 ? watts(value) : "0")});
    chart.xAxis({format: count, name: "cycle"});
    for (const line of lines) {
      const edge = slice => Math.min(end, slice * line.slice_cycles);
      chart.line(line.watts.flatMap((y, slice) => [{x: edge(slice), y}, {x: edge(slice + 1), y}]),
                 {stroke: line.fill, width: 1.25});
    }
    if (y.share(limit) <= 1) {
      chart.line([{x: 0, y: limit}, {x: end, y: limit}], {stroke: colour("worse"), width: 1});
      const text = `a chip's limit, ${watts(limit)}`;
      chart.paint.label(text, chart.right - 4, chart.yOf(limit) + 9, "right", colour("worse"));
    }
    explainOnHover(canvas, x => {
      const cycle = chart.xAt(x), at = line => line.watts[Math.floor(cycle / line.slice_cycles)] ?? 0;
      if (cycle < 0 || cycle >= end) return null;
      const hottest = [...lines].sort((a, b) => at(b) - at(a)).slice(0, 8);
      return [`Cycle ${count(cycle)}`, ...hottest.map(line => `${line.name}: ${watts(at(line))}`)];
    });
  };
  return select.onchange;
}

