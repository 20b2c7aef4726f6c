// The table of what each layer, or each other group of ops, costs. Its rows are those of `ipusim report --by`.

const GROUPINGS = {
  layer: "Layer", module: "Module", role: "Module, over all layers", kind: "Kind of operation", operator: "Operator",
  op: "Op",
};

/** Fills a menu with the groupings. It starts at the layers, if the profiles have any. */
function offerGroupings(select, ...profiles) {
  select.replaceChildren(...Object.entries(GROUPINGS).map(([key, title]) => new Option(title, key)));
  select.value = profiles.every(profile => profile.ops.some(op => op.module)) ? "layer" : "op";
}

const percentOrDash = share => (share === null ? "–" : percent(share));

function costsView(profile) {
  const chips = byId("op-chip"), groupings = byId("op-grouping"), filter = byId("op-filter");
  offerChips(chips, profile, new Option("All chips", ""));
  offerGroupings(groupings, profile);
  byId("phase-legend").replaceChildren(...phaseLegend(phase => phase));
  filter.oninput = chips.onchange = groupings.onchange = () => {
    const wanted = filter.value.toLowerCase();
    const rows = profile.tables[groupings.value][chips.selectedIndex].filter(
        row => row.name.toLowerCase().includes(wanted));
    const most = largest(rows, row => row.cycles), cycles = numberColumn("Cycles", row => row.cycles, count);
    const hasWork = rows.some(row => row.energy !== null);
    showTable(byId("ops"), rows, [
      nameColumn(GROUPINGS[groupings.value]),
      {title: "", style: "chart", cell: row => phaseBar(row, most)},
      cycles,
      numberColumn("Share", row => row.share, percent),
      numberColumn("Tiles", row => row.tiles, count),
      {title: "Bound by", style: "word", cell: row => row.bound ?? "–"},
      numberColumn("FLOP/s", row => row.flops_per_second, x => metric(x, "")),
      ...(hasWork ? [
        {title: "Of peak", rank: row => row.share_of_peak ?? -1, cell: row => percentOrDash(row.share_of_peak)},
        {title: "Peak", style: "word", cell: row => row.peak ?? "–"},
        numberColumn("Energy", row => row.energy, joules),
      ] : []),
      numberColumn("Exchanged", row => row.exchange_bytes, bytes),
      ...(profile.link_bytes > 0 ? [numberColumn("Over links", row => row.link_bytes, bytes)] : []),
    ], cycles);
    byId("op-note").textContent = profile.chips.length > 1 && chips.value === "" ?
        "Cycles are the mean of the chips, so they add up to the run's. Tiles, bytes and energy are their sum." : "";
  };
  chips.onchange();
}

