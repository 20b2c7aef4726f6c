const NO_COSTS = {compute: 0, exchange: 0, sync: 0, host: 0, flops: 0, exchange_bytes: 0, link_bytes: 0};

/** Costs by op name, on one chip or else as the mean of all, so that the cycles add up to the run's either way. */
function opsByName(profile, chip = null) {
  const named = new Map(), weight = chip === null ? 1 / profile.chips.length : 1;
  for (const op of profile.ops) {
    if (chip !== null && op.chip !== chip) continue;
    if (!named.has(op.name)) named.set(op.name, {name: op.name, ...NO_COSTS});
    for (const key in NO_COSTS) named.get(op.name)[key] += op[key] * weight;
  }
  return named;
}

/** A column has a `title`, a `cell(row)`, and perhaps a `style` and a `rank(row)` to sort by, largest first. */
function showTable(place, rows, columns, sortedBy = null, shown = 15) {
  const ordered = sortedBy ? [...rows].sort((a, b) => sortedBy.rank(b) - sortedBy.rank(a)) : rows;
  const head = columns.map(column => {
    const cell = element("th", column.style, column.rank ? element("button", "", column.title) : column.title);
    if (column.rank) cell.onclick = () => showTable(place, rows, columns, column, shown);
    if (column === sortedBy) cell.setAttribute("aria-sort", "descending");
    return cell;
  });
  const body = element("tbody");
  for (const row of ordered.slice(0, shown)) {
    body.append(element("tr", "", ...columns.map(column => element("td", column.style, column.cell(row)))));
  }
  place.replaceChildren(element("table", "", element("thead", "", element("tr", "", ...head)), body));
  if (rows.length <= shown) return;
  const more = place.appendChild(element("button", "", `Show more (${count(rows.length - shown)} left)`));
  more.onclick = () => showTable(place, rows, columns, sortedBy, shown + 500);
}

const numberColumn = (title, rank, format) => ({title, rank, cell: row => (rank(row) ? format(rank(row)) : "–")});
const nameColumn = title => ({title, style: "text", cell: row => row.name});

function opsView(profile) {
  const select = byId("op-chip"), filter = byId("op-filter");
  offerChips(select, profile, new Option("Mean of all chips", ""));
  byId("phase-legend").replaceChildren(...phaseLegend(phase => phase));
  filter.oninput = select.onchange = () => {
    const wanted = filter.value.toLowerCase();
    const ops = [...opsByName(profile, select.value === "" ? null : Number(select.value)).values()].filter(
        op => op.name.toLowerCase().includes(wanted));
    const most = largest(ops, cyclesOf), cycles = numberColumn("Cycles", cyclesOf, count);
    showTable(byId("ops"), ops, [
      nameColumn("Op"),
      {title: "", style: "chart", cell: op => phaseBar(op, most)},
      cycles,
      numberColumn("Share", op => ratio(cyclesOf(op), profile.cycles.total), percent),
      ...PHASES.map(phase => numberColumn(phase[0].toUpperCase() + phase.slice(1), op => op[phase], count)),
      numberColumn("FLOP/s", op => ratio(op.flops, cyclesOf(op)) * profile.machine.clock, x => metric(x, "")),
      numberColumn("Exchanged", op => op.exchange_bytes, bytes),
      ...(profile.link_bytes > 0 ? [numberColumn("Over links", op => op.link_bytes, bytes)] : []),
    ], cycles);
  };
  select.onchange();
}

/** How a cost went from `a` to `b`. */
function change(a, b, format) {
  if (a === b) return "–";
  const sign = b < a ? "−" : "+", size = Math.abs(b - a);
  const relative = a > 0 ? ` (${sign}${percent(size / a)})` : "";
  return element("span", b < a ? "better" : "worse", sign + format(size) + relative);
}

function comparisonView(a, b) {
  byId("comparison").hidden = false;
  byId("compared").textContent = `A is ${a.label}. B is ${b.label}.`;
  const total = (name, value, format) => ({name, a: value(a), b: value(b), format});
  showTable(byId("compared-totals"), [
    total("Simulated time", profile => profile.cycles.total / profile.machine.clock, duration),
    total("Cycles", profile => profile.cycles.total, count),
    ...PHASES.map(phase => total(`Cycles of ${phase}`, profile => profile.cycles[phase], count)),
    total("Exchanged", profile => profile.exchange_bytes, bytes),
    total("Fullest tile", fullestTile, bytes),
  ], [
    nameColumn("Whole run"),
    {title: "A", cell: row => row.format(row.a)},
    {title: "B", cell: row => row.format(row.b)},
    {title: "Change", cell: row => change(row.a, row.b, row.format)},
  ]);

  const inA = opsByName(a), inB = opsByName(b);
  const rows = [...new Set([...inA.keys(), ...inB.keys()])].map(name => ({name, a: inA.get(name), b: inB.get(name)}));
  const cycles = op => cyclesOf(op ?? NO_COSTS);
  const side = (title, key) =>
      ({title, rank: row => cycles(row[key]), cell: row => (row[key] ? count(cycles(row[key])) : "absent")});
  const difference = {
    title: "Change",
    rank: row => Math.abs(cycles(row.b) - cycles(row.a)),
    cell: row => change(cycles(row.a), cycles(row.b), count),
  };
  const bars = ({a, b}) => element("div", "", ...[a, b].map(op => phaseBar(op ?? NO_COSTS, largest([a, b], cycles))));
  showTable(byId("compared-ops"), rows, [
    nameColumn("Op"),
    {title: "A above B", style: "chart", cell: bars},
    side("Cycles in A", "a"),
    side("Cycles in B", "b"),
    difference,
  ], difference, 10);
}

