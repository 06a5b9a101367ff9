// The page's plots, made from a run's state. Plotly reads markup in its labels, so a user's words
// go only into a panel's heading and caption, which are set as text.

const COLOURS = [
  "#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd",
  "#8c564b", "#e377c2", "#7f7f7f", "#bcbd22", "#17becf",
];
const INK = "#1c2128";
const FEW_POINTS = 30;
const OVER_RADIOS = "over radios, simulated or real";

function curve(drawn, index, name, colour, style = {}) {
  if (!drawn?.mean[index]) return [];
  const x = drawn.rounds, y = drawn.mean[index];
  const shared = { x, legendgroup: name, mode: "lines" };
  const line = { color: colour, width: 1.5, ...style };
  const few = y.filter((value) => value !== null).length < FEW_POINTS;
  const mean = { ...shared, y, name, line, mode: few ? "lines+markers" : "lines", marker: { size: 4 } };
  if (!drawn.low) return [mean];
  const known = (_, at) => y[at] !== null;
  const outline = { width: 0.7, color: `${colour}70` };
  const edge = { ...shared, x: x.filter(known), line: outline, showlegend: false, hoverinfo: "skip" };
  const fillcolor = colour + (drawn.mean.length > 3 ? "06" : "18");
  const band = { ...edge, y: drawn.high[index].filter(known), fill: "tonexty", fillcolor };
  return [{ ...edge, y: drawn.low[index].filter(known) }, band, mean];
}

function each(drawn, nameOf, style) {
  const draw = (_, at) => curve(drawn, at, nameOf(at), COLOURS[at % COLOURS.length], style);
  return drawn ? drawn.mean.flatMap(draw) : [];
}

function learning({ curves, names }) {
  return Object.entries(names).map(([key, name]) => {
    const values = curves[key]?.mean[0] ?? [];
    const falls = Math.min(...values) > 0 && Math.max(...values) > 30 * Math.min(...values);
    return {
      key,
      heading: name[0].toUpperCase() + name.slice(1),
      traces: curve(curves[key], 0, "", COLOURS[0]),
      yaxis: { type: falls && key !== "metrics.accuracy" ? "log" : "linear", minorloglabels: "complete" },
    };
  });
}

function error({ curves }) {
  const audited = Boolean(curves.channel_nmse_db);
  const [measured, floor] = audited
    ? [curves.channel_nmse_db, curves.floor_db]
    : [curves.checked_error_db, curves.checked_floor_db];
  const how = audited ? "Against the sum that the scheme asked for." : "As the check pilots show it.";
  return {
    key: "error",
    heading: "Error of the sum",
    caption: floor ? `${how} The floor is what noise alone would give.` : how,
    traces: [...curve(measured, 0, "error", COLOURS[0]), ...curve(floor, 0, "floor", INK, { dash: "dot" })],
    y: "dB",
    legend: true,
    lacking: "This run records none. It takes an analog sum with the audit, or a coherent one on radios.",
  };
}

function aggregation({ curves }) {
  return {
    key: "aggregation",
    heading: "Aggregation error",
    caption: "Against the true mean gradient, which shrinks as the model converges.",
    traces: curve(curves.aggregation_nmse_db, 0, "", COLOURS[0]),
    y: "dB",
  };
}

// Offsets of many kilohertz would hide a drift of a few hertz.
function sinceStart(drawn) {
  if (!drawn) return drawn;
  const starts = drawn.mean.map((values) => values.find((value) => value !== null));
  const moved = (rows) => rows?.map((values, at) => values.map((value) => (value === null ? null : value - starts[at])));
  return { rounds: drawn.rounds, mean: moved(drawn.mean), low: moved(drawn.low), high: moved(drawn.high) };
}

function radios({ curves, first_device }) {
  const drawn = { ...curves, frequency_hz: sinceStart(curves.frequency_hz) };
  return [
    ["level_db", "Level", "dB", "Each device's SNR at full power, in that round's fade.",
      "a single run of a scheme that uses the air"],
    ["phase_deg", "Phase", "degrees", "How far each sender was from the others in the data shot.",
      `several devices that send at once, coherently, ${OVER_RADIOS}`],
    ["frequency_hz", "Frequency", "Hz", "How far each carrier has drifted. The table below has its whole offset from the server's.",
      `pilots that go ${OVER_RADIOS}`],
  ].map(([key, heading, y, caption, needs]) => ({
    key, heading, y, caption,
    traces: each(drawn[key], (at) => String(first_device + at), { width: 1 }),
    legend: true,
    lacking: `This run records none. It takes ${needs}.`,
  }));
}

function spectrum({ spectrum }) {
  const powers = spectrum?.power_db ?? [];
  const x = powers.map((_, at) => ((at / powers.length - 0.5) * spectrum.sample_rate_hz) / 1e3);
  return {
    key: "spectrum",
    heading: "Spectrum at the server",
    caption: spectrum && `Of a data shot in round ${spectrum.round}.`,
    traces: spectrum ? [{ x, y: powers, name: "", mode: "lines", line: { color: COLOURS[0], width: 1.2 } }] : [],
    x: "kHz from the carrier",
    y: "dB over the noise",
    lacking: `This run records none. It takes data that go ${OVER_RADIOS}.`,
  };
}

function sample({ sample }) {
  const ends = sample && [Math.min(...sample.sent), Math.max(...sample.sent)];
  const marker = { color: COLOURS[0], size: 4, opacity: 0.6 };
  return {
    key: "sample",
    heading: "Sent against received",
    caption: sample && `Entries of the sum in round ${sample.round}. A perfect channel puts them on the line.`,
    traces: sample ? [
      { x: sample.sent, y: sample.received, name: "", mode: "markers", marker },
      { x: ends, y: ends, mode: "lines", line: { color: INK, width: 1, dash: "dot" }, hoverinfo: "skip" },
    ] : [],
    x: "sent, as planned",
    y: "received",
    lacking: "This run records none. It takes a single run with the audit.",
  };
}

function repeats({ curves }) {
  return {
    key: "repeats",
    heading: "Repeated shots",
    traces: curves.repeats?.mean[0].some(Boolean) ? curve(curves.repeats, 0, "", COLOURS[3], { shape: "hvh" }) : [],
    y: "in a round",
    yaxis: { rangemode: "tozero" },
  };
}

function stage({ curves, positions_m }) {
  const places = positions_m?.map((place) => place.toFixed(4)).join(", ");
  return {
    key: "stage",
    heading: "Antenna positions",
    caption: places && `In the latest round at ${places} m.`,
    traces: each(curves.positions_m, (at) => `antenna ${at}`, { shape: "hv" }),
    y: "position (m)",
  };
}

// A panel without data says why, or is left out if it has no such words.
export function panelsOf(state) {
  const all = [learning, error, radios, spectrum, sample, aggregation, repeats, stage].flatMap((make) => make(state));
  return all.filter((panel) => panel.traces.length || (panel.lacking && state.round));
}

export function layoutOf(panel, state, revision) {
  const axis = (text) => ({ title: { text, standoff: 6 }, automargin: true, gridcolor: "#e8ebef", zeroline: false });
  const whole = !panel.x && state.round < 8 ? { dtick: 1 } : {};
  return {
    uirevision: revision, // A zoom lasts through updates.
    margin: { l: 45, r: 10, t: panel.legend ? 28 : 10, b: 38 },
    font: { family: "system-ui, sans-serif", size: 12, color: INK },
    showlegend: Boolean(panel.legend),
    legend: {
      orientation: "h", x: 0, y: 1, yanchor: "bottom", font: { size: 11 }, tracegroupgap: 0,
      uirevision: `from ${state.first_device}`,
    },
    modebar: { orientation: "v" },
    xaxis: { ...axis(panel.x ?? "round"), ...whole },
    yaxis: { ...axis(panel.y), ...panel.yaxis },
  };
}
