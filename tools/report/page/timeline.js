/** The zoomable timeline: for each chip a lane of ops, and one for each phase. Returns its drawing function. */
function timelineView(profile) {
  const canvas = byId("timeline");
  const [START, CYCLES, PHASE, STEP] = [0, 1, 2, 3];
  // These are sizes in pixels: the left margin, the row of the axis, the lane of ops, and the gap between chips.
  const left = 72, axis = 24, opLane = 20, gap = 12;
  const lane = profile.chips.length > 2 ? 13 : 26;
  const chipHeight = opLane + PHASES.length * lane + gap;
  const endOf = entry => entry[START] + entry[CYCLES];
  const total = Math.max(1, profile.cycles.total, largest(profile.chips, chip => largest(chip.timeline, endOf)));
  const plotWidth = () => Math.max(1, canvas.clientWidth - left);
  // The window shows `span` cycles, starting at `from`. `pending` says that a frame has been requested.
  let from = 0, span = total, pending = false;
  const cycleAt = x => from + (x - left) / plotWidth() * span;

  /** Entries are summed into pixel columns, so that a short one counts for just what it takes. */
  function coverage(timeline, first, width) {
    const shares = PHASES.map(() => new Float32Array(width));
    for (let i = first; i < timeline.length && timeline[i][START] < from + span; ++i) {
      const entry = timeline[i];
      const x0 = Math.max(0, (entry[START] - from) / span * width);
      const x1 = Math.min(width, (endOf(entry) - from) / span * width);
      for (let x = Math.floor(x0); x < x1; ++x) shares[entry[PHASE]][x] += Math.min(x + 1, x1) - Math.max(x, x0);
    }
    return shares;
  }

  function drawOps({context, box, label}, chip, first, top, width) {
    const timeline = chip.timeline, ink = colour("ink");
    const opAt = i => chip.steps[timeline[i][STEP]].op;
    for (let i = first, next; i < timeline.length && timeline[i][START] < from + span; i = next) {
      for (next = i + 1; next < timeline.length && opAt(next) === opAt(i);) ++next;
      const x0 = Math.max(0, (timeline[i][START] - from) / span * width);
      const w = Math.min(width, (endOf(timeline[next - 1]) - from) / span * width) - x0;
      if (w < 2) continue;
      box("#dde4ef", left + x0, top, w - 1, opLane - 3);
      if (w < 40) continue;
      // The end of a name says more than its start.
      const name = profile.ops[opAt(i)].name, room = Math.floor((w - 8) / 6.2);
      context.save();
      context.beginPath();
      context.rect(left + x0, top, w - 3, opLane);
      context.clip();
      label(name.length > room ? "…" + name.slice(1 - room) : name, left + x0 + 4, top + 9, "left", ink);
      context.restore();
    }
  }

  function draw() {
    pending = false;
    const chart = new Chart(canvas, {
      height: axis + profile.chips.length * chipHeight - gap,
      margin: {left, right: 0, top: 4, bottom: 0},
      x: linearScale(from, from + span),
    });
    const paint = chart.paint, width = plotWidth(), rule = colour("line");
    chart.xAxis({format: count, grid: true, above: true, name: "cycle"});
    profile.chips.forEach((chip, index) => {
      const top = axis + index * chipHeight;
      const first = Math.max(0, lastIndex(chip.timeline, entry => entry[START] <= from));
      paint.label("Chip " + index, left - 8, top + 9, "right", colour("ink"));
      drawOps(paint, chip, first, top, width);
      coverage(chip.timeline, first, width).forEach((shares, phase) => {
        const bottom = top + opLane + (phase + 1) * lane, fill = colour(PHASES[phase]);
        paint.label(PHASES[phase], left - 8, bottom - lane / 2, "right");
        paint.box(rule, left, bottom - 1, width, 1);
        shares.forEach((share, x) => {
          const height = clamp(share * (lane - 3), 1, lane - 3);
          if (share > 1e-6) paint.box(fill, left + x, bottom - 1 - height, 1, height);
        });
      });
    });
    byId("window").textContent =
        `Cycles ${count(from)} to ${count(from + span)} (${duration(span / profile.machine.clock)})`;
  }

  function look(newFrom, newSpan) {
    span = newSpan;
    from = clamp(newFrom, 0, total - span);
    if (!pending) requestAnimationFrame(draw);
    pending = true;
  }

  function zoom(factor, centre = from + span / 2) {
    const newSpan = clamp(span * factor, Math.min(10, total), total);
    look(centre - (centre - from) * newSpan / span, newSpan);
  }

  canvas.onwheel = event => {
    // With nothing left to zoom out of, the wheel scrolls the page.
    if (event.deltaY > 0 && span === total) return;
    event.preventDefault();
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) look(from + event.deltaX * pixels / plotWidth() * span, span);
    else zoom(Math.exp(event.deltaY * pixels / 400), cycleAt(Math.max(left, pointIn(canvas, event)[0])));
  };
  let grabbed = 0;
  canvas.onpointerdown = event => { grabbed = cycleAt(pointIn(canvas, event)[0]); };
  canvas.onpointermove = event => {
    if (event.buttons === 1) look(from + grabbed - cycleAt(pointIn(canvas, event)[0]), span);
  };
  byId("zoom-in").onclick = () => zoom(1 / 2);
  byId("zoom-out").onclick = () => zoom(2);
  canvas.ondblclick = byId("zoom-all").onclick = () => look(0, total);

  explainOnHover(canvas, (x, y) => {
    const chip = profile.chips[Math.floor((y - axis) / chipHeight)];
    const entry = chip && x >= left && chip.timeline[lastIndex(chip.timeline, each => each[START] <= cycleAt(x))];
    if (!entry || cycleAt(x) >= endOf(entry)) return null;
    const step = chip.steps[entry[STEP]];
    return [
      profile.ops[step.op].name,
      `${PHASES[entry[PHASE]]}: ${plural(entry[CYCLES], "cycle")} from cycle ${count(entry[START])}`,
      `Step ${entry[STEP]} (${step.kind}): ${plural(step.tiles, "tile")}, ${plural(step.runs, "run")}`,
    ];
  });

  const cut = profile.chips.flatMap((chip, index) => (chip.timeline_complete ? [] : [index]));
  byId("timeline-note").textContent = cut.length === 0 ? "" :
      `The timeline of chip ${cut.join(", ")} holds only part of the run. All other figures cover the whole of it.`;
  return draw;
}

