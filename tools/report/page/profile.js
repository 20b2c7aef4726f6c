// The headline figures, and the start of the page.

function fullestTile(profile) {
  return largest(profile.chips, chip => largest(chip.tiles.peak_bytes));
}

/** Fills a menu with the options `before` and then the chips. It is hidden if there is only one chip. */
function offerChips(select, profile, ...before) {
  select.replaceChildren(...before, ...profile.chips.map((_, chip) => new Option("Chip " + chip, chip)));
  select.hidden = profile.chips.length === 1;
}

/** How near the whole run comes to the peak of the formats that its products are in. */
function shareOfPeak(profile) {
  const products = profile.tables.kind[0].filter(row => row.share_of_peak !== null && row.peak !== "vector unit");
  if (products.length === 0) return "of useful operations on floats";
  const atPeak = row => row.share_of_peak * row.share;
  const main = products.reduce((a, b) => (atPeak(b) > atPeak(a) ? b : a));
  return `${percent(sum(products, atPeak))} of the peak of ${main.peak}`;
}

function showFigures(profile) {
  const {machine, cycles, chips} = profile, seconds = cycles.total / machine.clock;
  const flops = sum(profile.ops, op => op.flops), fullest = fullestTile(profile);
  const used = sum(chips, chip => chip.tiles.peak_bytes.length);
  const busy = ratio(sum(chips, chip => sum(chip.tiles.compute)), used * cycles.total);
  const figure = (title, value, note) =>
      element("div", "figure", element("p", "note", title), element("strong", "", value), element("p", "note", note));
  const share = phase => `${phase} ${percent(ratio(cycles[phase], cycles.total))} (${plural(cycles[phase], "cycle")})`;
  document.title = profile.name + " – ipusim report";
  byId("name").textContent = profile.name;
  byId("machine").textContent =
      `${machine.name}: ${plural(chips.length, "chip")} of ${plural(machine.tiles, "tile")} ` +
      `at ${Number((machine.clock / 1e9).toPrecision(4))} GHz, ${bytes(machine.tile_bytes)} a tile`;
  byId("figures").replaceChildren(
      figure("Simulated time", duration(seconds), plural(cycles.total, "cycle")),
      figure("Arithmetic", metric(ratio(flops, seconds), "FLOP/s"), shareOfPeak(profile)),
      ...(profile.energy ? [figure("Energy", joules(profile.energy.total),
                                   watts(profile.watts) + (chips.length > 1 ? " in all, " : ", ") +
                                       `on ${area(profile.area_mm2.total)} a chip`)] : []),
      figure("Exchanged", bytes(profile.exchange_bytes),
             chips.length > 1 ? `and ${bytes(profile.link_bytes)} over links` : "between tiles"),
      figure("Fullest tile", bytes(fullest), `${percent(fullest / machine.tile_bytes)} of its memory`),
      figure("Tiles used", count(used), `computing ${percent(busy)} of the time`),
      element("div", "figure wide", phaseBar(cycles, cycles.total),
              element("p", "note legend", ...phaseLegend(share))));
}

function showProfile(profile) {
  showFigures(profile);
  costsView(profile);
  drawAtEverySize([timelineView(profile), powerView(profile), tilesView(profile), rooflineView(profile)]);
}

const profiles = takePageData().map(({data: {profile, tables}, path}) =>
    ({...profile, tables, label: `${profile.name} on ${profile.machine.name} (${path})`}));
if (profiles.length > 1) {
  const select = byId("shown");
  select.append(...profiles.map((profile, i) => new Option(`${"AB"[i]}: ${profile.label}`)));
  select.hidden = false;
  select.onchange = () => showProfile(profiles[select.selectedIndex]);
  comparisonView(...profiles);
}
showProfile(profiles[0]);
