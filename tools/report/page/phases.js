// The four phases between which a run's cycles are divided. A set of costs has a number of cycles under each name.

const PHASES = ["compute", "exchange", "sync", "host"];
const cyclesOf = costs => sum(PHASES, phase => costs[phase]);
const phaseLegend = label => legend(PHASES.map(phase => ({name: label(phase), fill: colour(phase)})));

/** The phases side by side, in a bar that is full at `full` cycles. */
function phaseBar(costs, full) {
  const bar = element("div", "bar");
  bar.style.width = percent(ratio(cyclesOf(costs), full));
  for (const phase of PHASES) {
    const part = bar.appendChild(element("span", phase));
    part.style.width = percent(ratio(costs[phase], cyclesOf(costs)));
    part.title = `${phase}: ${count(costs[phase])} cycles`;
  }
  return bar;
}

