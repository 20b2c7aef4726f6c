/** Each op's rate of arithmetic against its arithmetic per byte exchanged. Returns the drawing function. */
function rooflineView(profile) {
  const machine = profile.machine, bandwidth = machine.peak_exchange_bytes;
  // The longest ops come first, so that their large dots lie under the small ones.
  const ops = profile.ops.filter(op => op.flops > 0 && cyclesOf(op) > 0).sort((a, b) => cyclesOf(b) - cyclesOf(a));
  const fills = PHASES.map(colour);
  const dots = ops.map(op => {
    const cycles = cyclesOf(op), intensity = op.flops / op.exchange_bytes, rate = op.flops / cycles * machine.clock;
    const phases = PHASES.map(phase => op[phase]);
    return {
      x: intensity,
      y: rate,
      radius: Math.max(2.5, 12 * Math.sqrt(cycles / cyclesOf(ops[0]))),
      fill: fills[phases.indexOf(largest(phases))],
      describe: () => [
        op.name,
        `${metric(rate, "FLOP/s")} for ${plural(cycles, "cycle")} on chip ${op.chip}`,
        op.exchange_bytes > 0 ? `${brief(intensity)} FLOP for each byte exchanged` : "It exchanges nothing",
      ],
    };
  });
  // A roof's ridge is the intensity above which arithmetic, and no longer the exchange, limits the rate.
  // Formats with the same peak share a roof. If the profile says which formats its products have, only those get one.
  const used = profile.tables.op[0].map(row => row.peak).filter(peak => peak && peak !== "vector unit");
  const known = Object.entries({
    f16: "float16", mixed: "float16 with float32 sums", f32: "float32", bf16: "bfloat16", fp8: "fp8", int8: "int8",
    int4: "int4",
  }).map(([key, name]) => ({key, name, peak: machine[`peak_flops_${key}`]})).filter(format => format.peak > 0);
  const applying = known.filter(({name}) => used.includes(name));
  const formats = applying.length > 0 ? applying : known.filter(({key}) => key !== "mixed");
  const roofs = [...new Set(formats.map(format => format.peak))].map(peak => {
    const name = formats.filter(format => format.peak === peak).map(format => format.name).join(", ");
    return {name, peak, ridge: peak / bandwidth};
  });
  // Besides the dots, the scales take in a stretch of the slope, and some room beyond each ridge and above each roof.
  const x = logScale([1, ...roofs.map(roof => roof.ridge * 3), ...dots.map(dot => dot.x)]);
  const y = logScale([bandwidth / 2, ...roofs.map(roof => roof.peak * 1.5), ...dots.map(dot => dot.y)]);

  return () => {
    const chart = new Chart(byId("roofline"), {height: 370, margin: {left: 92, right: 130, top: 10, bottom: 40}, x, y});
    const {label, width} = chart.paint, ink = colour("ink");
    chart.xAxis({format: brief, grid: true});
    chart.yAxis({format: rate => metric(rate, "FLOP/s")});
    label("no exchange", chart.xOf(Infinity), chart.bottom + 12, "center");
    label(`FLOP for each byte exchanged. The slope is the exchange's peak, ${metric(bandwidth, "B/s")}.`,
          (chart.left + chart.right) / 2, chart.bottom + 32, "center");
    const start = Math.max(x.value(0), y.value(0) / bandwidth);
    for (const {name, peak, ridge} of roofs) {
      chart.line([{x: start, y: start * bandwidth}, {x: ridge, y: peak}, {x: chart.xAt(width), y: peak}],
                 {stroke: ink, width: 1.5});
      label(`${name}: ${metric(peak, "FLOP/s")}`, width - 4, chart.yOf(peak) - 9, "right", ink);
    }
    if (dots.length === 0) label("No op does floating-point arithmetic.", width / 2, chart.bottom - 30, "center");
    chart.points(dots, {opacity: 0.65});
  };
}

