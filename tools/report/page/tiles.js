const LOAD_RAMP = [[234, 242, 253], [96, 160, 232], [16, 48, 120]];
const MEMORY_RAMP = [[253, 244, 222], [240, 146, 70], [128, 24, 72]];
/** The series of `memoryHistory`, in the order in which they are drawn. */
const MEMORY_SERIES =
    [{key: "fullest", name: "fullest tile", fill: "#f6cfa4"}, {key: "mean", name: "mean tile", fill: "#c4574e"}];

/** The colour at `share` of the way along a ramp, which is a list of RGB colours. */
function shade(ramp, share) {
  const position = clamp(share, 0, 1) * (ramp.length - 1);
  const low = Math.min(Math.floor(position), ramp.length - 2);
  return `rgb(${ramp[low].map((value, i) => Math.round(value + (ramp[low + 1][i] - value) * (position - low)))})`;
}

/** One cell a tile, coloured from 0 to `most`. `values` has only the active tiles. */
function drawTileMap(canvas, machine, {values, most, ramp, format, chip}) {
  const across = Math.min(machine.tiles, machine.tiles_per_column), rows = Math.ceil(machine.tiles / across);
  const w = Math.min(48, canvas.clientWidth / across), h = Math.min(Math.max(w, 9), 320 / rows);
  const gap = Math.min(w, h) >= 4 ? 1 : 0;
  const {box, label} = painter(canvas, Math.ceil(rows * h) + 26);
  for (let tile = 0; tile < machine.tiles; ++tile) {
    const column = tile % across, x = Math.round(column * w);
    box(tile < values.length ? shade(ramp, ratio(values[tile], most)) : "#d5d8dd", x, Math.floor(tile / across) * h,
        Math.round((column + 1) * w) - x - gap, h - gap);
  }
  const y = rows * h + 9;
  label("0", 0, y + 5);
  for (let x = 0; x < 160; ++x) box(shade(ramp, x / 159), 12 + x, y, 1, 9);
  label(format(most), 178, y + 5);
  explainOnHover(canvas, (px, py) => {
    const tile = Math.floor(py / h) * across + Math.floor(px / w);
    if (px < 0 || px >= across * w || tile < 0 || tile >= machine.tiles) return null;
    return [`Tile ${chip}:${tile}`, tile < values.length ? format(values[tile]) : "not used"];
  });
}

/** Code and live data of the fullest tile and of the mean one, as the most in each of up to 2,000 groups of steps. */
function memoryHistory(chip) {
  const steps = Math.max(1, chip.steps.length), groups = Math.min(steps, 2000);
  const groupOf = step => Math.floor(step * groups / steps);
  const fullest = new Float64Array(groups), mean = new Float64Array(groups), growth = new Float64Array(steps + 1);
  chip.memory.forEach((changes, tile) => {
    let step = 0, held = 0;
    for (const [next, live] of [[0, 0], ...changes, [steps, 0]]) {
      for (let group = groupOf(step); next > step && group <= groupOf(next - 1); ++group) {
        fullest[group] = Math.max(fullest[group], held);
      }
      growth[next] += live + chip.tiles.code_bytes[tile] - held;
      held = live + chip.tiles.code_bytes[tile];
      step = next;
    }
  });
  for (let step = 0, all = 0; step < steps; ++step) {
    all += growth[step];
    mean[groupOf(step)] = Math.max(mean[groupOf(step)], ratio(all, chip.memory.length));
  }
  return {steps, groupOf, fullest, mean};
}

/** The bytes of code and live data on each tile at a step. */
function memoryAt(chip, step) {
  return chip.memory.map((changes, tile) =>
      chip.tiles.code_bytes[tile] + (changes[lastIndex(changes, change => change[0] <= step)]?.[1] ?? 0));
}

/** The two tile maps and the chart of memory. Returns their drawing function. */
function tilesView(profile) {
  const machine = profile.machine, slider = byId("step"), canvas = byId("memory-chart");
  let index, chip, history, chart;
  const opAt = step => (step < chip.steps.length ? profile.ops[chip.steps[step].op].name : "");

  function summary(values, format) {
    if (values.length === 0) return "No tile is used.";
    const most = largest(values);
    return `mean ${format(sum(values) / values.length)}, most ${format(most)} on tile ${index}:${values.indexOf(most)}`;
  }

  function drawLoad() {
    const kind = byId("load-kind").value, values = chip.tiles[kind];
    const format = kind === "received_bytes" ? bytes : x => plural(x, "cycle");
    drawTileMap(byId("load-map"), machine, {values, most: largest(values), ramp: LOAD_RAMP, format, chip: index});
    byId("load-summary").textContent = summary(values, format);
  }

  function drawChart(step) {
    const capacity = machine.tile_bytes;
    chart = new Chart(canvas, {
      height: 148,
      margin: {left: 72, right: 0, top: 8, bottom: 20},
      x: slotScale(history.steps),
      y: linearScale(0, Math.max(capacity, largest(history.fullest)), () => [0, capacity / 2, capacity]),
    });
    chart.yAxis({format: bytes});
    for (const {key, fill} of MEMORY_SERIES) chart.columns(history[key], {fill});
    chart.xAxis({format: count, name: "step"});
    if (step !== null) chart.cursor(step);
  }

  function drawMemory() {
    const kind = byId("memory-kind").value, step = kind === "step" ? slider.valueAsNumber : null;
    const values = step === null ? chip.tiles[kind] : memoryAt(chip, step);
    // All steps share the peak's scale, so that they can be compared.
    const most = largest(step === null ? values : chip.tiles.peak_bytes);
    drawTileMap(byId("memory-map"), machine, {values, most, ramp: MEMORY_RAMP, format: bytes, chip: index});
    byId("memory-summary").textContent = summary(values, bytes);
    byId("memory-step").textContent =
        step === null ? "Code and live data. Click a step to see it on the map." : `Step ${step}: ${opAt(step)}`;
    drawChart(step);
  }

  function chooseChip() {
    index = Number(byId("tile-chip").value);
    chip = profile.chips[index];
    history = memoryHistory(chip);
    slider.max = history.steps - 1;
  }

  const draw = () => { drawLoad(); drawMemory(); };
  byId("memory-legend").replaceChildren(...legend(MEMORY_SERIES));
  offerChips(byId("tile-chip"), profile);
  byId("tile-chip").onchange = () => { chooseChip(); draw(); };
  byId("load-kind").onchange = drawLoad;
  byId("memory-kind").onchange = drawMemory;
  slider.oninput = () => { byId("memory-kind").value = "step"; drawMemory(); };
  canvas.onpointerdown = canvas.onpointermove = event => {
    if (event.buttons !== 1) return;
    slider.value = chart.xAt(pointIn(canvas, event)[0]);
    slider.oninput();
  };
  explainOnHover(canvas, x => {
    if (x < chart.left) return null;
    const step = chart.xAt(x);
    return [`Step ${step}: ${opAt(step)}`, summary(memoryAt(chip, step), bytes)];
  });
  chooseChip();
  return draw;
}

