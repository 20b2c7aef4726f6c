// The comparison of two profiles.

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
    ...(a.energy && b.energy ? [
      total("Energy", profile => profile.energy.total, joules),
      total("Power", profile => profile.watts, watts),
      total("Area of a chip", profile => profile.area_mm2.total, area),
    ] : []),
  ], [
    nameColumn("Whole run"),
    {title: "A", cell: row => row.format(row.a)},
    {title: "B", cell: row => row.format(row.b)},
    {title: "Change", cell: row => change(row.a, row.b, row.format)},
  ]);
  const select = byId("compared-by");
  offerGroupings(select, a, b);
  select.onchange = () => compareRows(a, b, select.value);
  select.onchange();
}

function compareRows(a, b, grouping) {
  const [inA, inB] = [a, b].map(profile => new Map(profile.tables[grouping][0].map(row => [row.name, row])));
  const rows = [...new Set([...inA.keys(), ...inB.keys()])].map(name => ({name, a: inA.get(name), b: inB.get(name)}));
  const nothing = Object.fromEntries(PHASES.map(phase => [phase, 0])), cycles = row => row?.cycles ?? 0;
  const energy = row => row?.energy ?? 0;
  const side = (title, key) =>
      ({title, rank: row => cycles(row[key]), cell: row => (row[key] ? count(cycles(row[key])) : "absent")});
  const difference = {
    title: "Change",
    rank: row => Math.abs(cycles(row.b) - cycles(row.a)),
    cell: row => change(cycles(row.a), cycles(row.b), count),
  };
  const bars = ({a, b}) => element("div", "", ...[a, b].map(row => phaseBar(row ?? nothing, largest([a, b], cycles))));
  showTable(byId("compared-ops"), rows, [
    nameColumn(GROUPINGS[grouping]),
    {title: "A above B", style: "chart", cell: bars},
    side("Cycles in A", "a"),
    side("Cycles in B", "b"),
    difference,
    ...(a.energy && b.energy ? [{
      title: "Change of energy",
      rank: row => Math.abs(energy(row.b) - energy(row.a)),
      cell: row => change(energy(row.a), energy(row.b), joules),
    }] : []),
  ], difference, 10);
}

