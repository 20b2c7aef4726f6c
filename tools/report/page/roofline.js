/** Each op's rate of arithmetic against its arithmetic per byte exchanged. Returns the drawing function. */
function rooflineView(profile) {
  const canvas = byId("roofline"), machine = profile.machine;
  const dots = profile.ops.filter(op => op.flops > 0 && cyclesOf(op) > 0).map(op => ({
    op,
    cycles: cyclesOf(op),
    intensity: op.flops / op.exchange_bytes,
    rate: op.flops / cyclesOf(op) * machine.clock,
  })).sort((a, b) => b.cycles - a.cycles);
  const roofs = [["float16", machine.peak_flops_f16], ["float32", machine.peak_flops_f32]];

  /** The powers of ten around the values. */
  function decades(values) {
    const logs = values.map(Math.log10).filter(Number.isFinite);
    return [Math.floor(logs.reduce((a, b) => Math.min(a, b))), Math.ceil(logs.reduce((a, b) => Math.max(a, b)))];
  }
  const ridges = roofs.map(([, peak]) => peak / machine.peak_exchange_bytes);
  const [x0, x1] = decades([1, ...ridges.map(ridge => ridge * 3), ...dots.map(dot => dot.intensity)]);
  const [y0, y1] =
      decades([machine.peak_exchange_bytes / 2, ...roofs.map(roof => roof[1] * 1.5), ...dots.map(dot => dot.rate)]);

  explainOnHover(canvas, (x, y) => {
    const dot = dots.findLast(each => Math.hypot(each.x - x, each.y - y) <= each.radius + 2);
    return dot && [
      dot.op.name,
      `${metric(dot.rate, "FLOP/s")} for ${plural(dot.cycles, "cycle")} on chip ${dot.op.chip}`,
      dot.op.exchange_bytes > 0 ? `${brief(dot.intensity)} FLOP for each byte exchanged` : "It exchanges nothing",
    ];
  });

  return () => {
    const left = 92, top = 10, bottom = 330, {context, width, box, label} = painter(canvas, bottom + 40);
    const right = width - 130, ink = colour("ink"), rule = colour("line");
    const xOf = x => (x === Infinity ? width - 40 : left + (Math.log10(x) - x0) / (x1 - x0) * (right - left));
    const yOf = y => bottom - (Math.log10(y) - y0) / (y1 - y0) * (bottom - top);
    for (let power = x0; power <= x1; ++power) {
      box(rule, Math.round(xOf(10 ** power)), top, 1, bottom - top);
      label(brief(10 ** power), xOf(10 ** power), bottom + 12, "center");
    }
    for (let power = y0; power <= y1; ++power) {
      box(rule, left, Math.round(yOf(10 ** power)), width, 1);
      label(metric(10 ** power, "FLOP/s"), left - 8, yOf(10 ** power), "right");
    }
    label("no exchange", xOf(Infinity), bottom + 12, "center");
    const slope = metric(machine.peak_exchange_bytes, "B/s");
    label(`FLOP for each byte exchanged. The slope is the exchange's peak, ${slope}.`,
          (left + right) / 2, bottom + 32, "center");
    context.strokeStyle = ink;
    context.lineWidth = 1.5;
    const start = Math.max(10 ** x0, 10 ** y0 / machine.peak_exchange_bytes);
    roofs.forEach(([name, peak], i) => {
      context.beginPath();
      context.moveTo(xOf(start), yOf(start * machine.peak_exchange_bytes));
      context.lineTo(xOf(ridges[i]), yOf(peak));
      context.lineTo(width, yOf(peak));
      context.stroke();
      label(`${name} peak, ${metric(peak, "FLOP/s")}`, width - 4, yOf(peak) - 9, "right", ink);
    });
    if (dots.length === 0) label("No op does floating-point arithmetic.", width / 2, bottom - 30, "center");
    const fills = PHASES.map(colour);
    context.globalAlpha = 0.65;
    for (const dot of dots) {
      const phases = PHASES.map(phase => dot.op[phase]);
      const radius = Math.max(2.5, 12 * Math.sqrt(dot.cycles / dots[0].cycles));
      Object.assign(dot, {x: xOf(dot.intensity), y: yOf(dot.rate), radius});
      context.beginPath();
      context.arc(dot.x, dot.y, dot.radius, 0, 2 * Math.PI);
      context.fillStyle = fills[phases.indexOf(largest(phases))];
      context.fill();
    }
  };
}

