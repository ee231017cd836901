// The plot of score against cost, or of cost alone where nothing was scored.

// Past this many points, only the front has whiskers; more would hide the points and be slow.
const MOST_WHISKERS = 150;
const MOST_RINGS = 40;
const MOST_COST_ROWS = 40;

function whiskers(among, column, size) {
  const ends = among.map((point) => intervalOf(point, column));
  const reach = (end) =>
    among.map((point, i) => (ends[i] ? Math.abs(ends[i][end] - point[column]) / size : null));
  return {
    array: reach(1),
    arrayminus: reach(0),
    symmetric: false,
    width: 0,
    thickness: 1,
    color: "#5a677566",
  };
}

function hoverText(point, { score, arena }) {
  const names = distinct([view.cost, ...(score ? [judged(arena, score), score] : [])]);
  const lines = names.map((name) => plain(`${fullLabel(name)}: ${show(name, point[name])}`));
  return [`<b>${plain(point.label)}</b>`, ...lines].join("<br>");
}

/** The cost range, padded, and wide enough to show the budget's edge if that is near. */
function costRange(x, among, limits) {
  const ends = among.flatMap((point) => intervalOf(point, view.cost) ?? point[view.cost]);
  const near = Object.values(limits).filter((limit) => limit > x.low / 2 && limit < x.high * 2);
  const place = (value) => (x.log ? Math.log10(value / x.size) : value / x.size);
  const inView = (value) => Math.min(Math.max(value, x.low / 2), x.high * 2);
  const [low, high] = [Math.min, Math.max].map((end) => place(inView(end(...ends, ...near))));
  const pad = (high - low || Math.abs(high) || 1) * 0.07;
  return { range: [low - pad, high + pad], place };
}

/** Grey over what the budget rules out along one axis. */
function budgetShapes(letter, limits, size, [low, high]) {
  const across = letter === "x" ? "y" : "x";
  return Object.entries(limits ?? {}).flatMap(([side, limit]) => {
    const edge = Math.min(Math.max(limit / size, low), high);
    const span = {
      [`${across}ref`]: "paper",
      [`${across}0`]: 0,
      [`${across}1`]: 1,
      [`${letter}0`]: edge,
    };
    const far = side === "max" ? high : low;
    if (edge === far) return [];
    const label = {
      text: "outside the budget",
      textposition: "middle center",
      textangle: letter === "x" ? -90 : 0,
      font: { size: 11, color: MUTED },
    };
    return [
      {
        type: "rect",
        layer: "below",
        fillcolor: "#5a677517",
        line: { width: 0 },
        label,
        ...span,
        [`${letter}1`]: far,
      },
      guide({ ...span, [`${letter}1`]: edge }, { line: { color: MUTED, width: 1.5 } }),
    ];
  });
}

/** Plotly's own circle loses its left half on a logarithmic axis. */
function circlePath(r) {
  const k = 0.5523 * r;
  const turns = [`${k},${r} 0,${r}`, `${-r},${k} ${-r},0`, `${-k},${-r} 0,${-r}`, `${r},${-k} ${r},0`];
  return `M${r},0C${r},${k} ${turns.join("S")}Z`;
}

const paint = (traces, layout) =>
  draw(byId("pareto"), traces, layout, (id) => openDetail(points[id]));

let drawn = {};

function drawPareto(plot) {
  const { contest, winner, tied, far } = plot;
  const { arena, score } = contest;
  const near = (point) => !far.some(({ variant }) => variant === point.variant);
  const [plotted, front] = [plot.plotted.filter(near), plot.front.filter(near)];
  const column = score && judged(arena, score);
  const among = score
    ? plotted
    : plotted.toSorted((a, b) => a[view.cost] - b[view.cost]).slice(0, MOST_COST_ROWS);
  if (!among.length) return paint([], { xaxis: { visible: false }, yaxis: { visible: false } });
  const x = scaledAxis(
    view.cost,
    among.map((point) => point[view.cost]),
  );
  const { range, place } = costRange(x, among, arena.budget[view.cost] ?? {});
  const at = (some) => ({
    x: some.map((point) => point[view.cost] / x.size),
    y: some.map((point) => (score ? point[column] : among.indexOf(point))),
  });
  const rings = (some, radius, line) => {
    const { x: across, y: up } = at(some.filter((point) => among.includes(point)));
    const ring = { xsizemode: "pixel", ysizemode: "pixel", path: circlePath(radius), line };
    return across.map((xanchor, index) => ({ ...ring, xanchor, yanchor: up[index] }));
  };

  const whiskered = among.length > MOST_WHISKERS ? front.slice(0, MOST_WHISKERS) : among;
  const still = { hoverinfo: "skip", showlegend: false };
  const makeTraces = () => [
    {
      ...at(whiskered),
      ...still,
      mode: "markers",
      marker: { size: 0.1 },
      error_x: whiskers(whiskered, view.cost, x.size),
      error_y: score ? whiskers(whiskered, column, 1) : undefined,
    },
    score && {
      ...at(staircase(front, column)),
      ...still,
      mode: "lines",
      line: { shape: "hv", color: INK, width: 1.25 },
    },
    ...markerTraces(contest, among, new Set(front), at),
  ];
  // All that the budget moves is in the layout, so Plotly leaves thousands of points as they are.
  const key = JSON.stringify([contest.title, contest.ids[0], score, view.cost, ...view.hidden]);
  if (drawn.key !== key) drawn = { key, traces: makeTraces().filter(Boolean) };

  const { yaxis, guides } = score ? scoreAxis(plot, among, whiskered) : namesAxis(among);
  const costEnds = range.map((end) => (x.log ? 10 ** end : end));
  const shapes = [
    ...budgetShapes("x", arena.budget[view.cost], x.size, costEnds),
    ...guides,
    ...rings(tied.slice(0, MOST_RINGS), 10, { color: MUTED, width: 1 }),
    ...rings(winner ? [winner] : [], 11, { color: INK, width: 2.5 }),
  ];
  const annotations = [
    score &&
      among.includes(winner) &&
      winnerLabel(winner, place(winner[view.cost]), winner[column], range, columns[column]),
    far.length > 0 && farLabel(far, column, contest, winner),
  ].filter(Boolean);
  const xaxis = { ...x.layout, range };
  const layout = { xaxis, yaxis, shapes, annotations, showlegend: Boolean(score) };
  return paint(drawn.traces, roomy(layout));
}

/** The front without the points that are on it only by a tie. */
function staircase(front, column) {
  const sign = columns[column].higher_is_better ? -1 : 1;
  let best = Infinity;
  return front.filter(
    (point) => sign * point[column] < best && ((best = sign * point[column]), true),
  );
}

const modelsOf = (arena) =>
  distinct(arena.points.filter((p) => p.role !== "reference").map((p) => p.model));
const modelColour = ({ role, arena, model }) =>
  role === "reference" ? MUTED : cycle(PALETTE, modelsOf(arena).indexOf(model));

/** Colour tells the model, or the precision where there is one model; shape repeats it. */
function markerTraces(contest, among, front, at) {
  const several = modelsOf(contest.arena).length > 1;
  const precise = distinct(contest.points.map((point) => point.precision)).length > 1;
  const nameOf = (point) =>
    point.model + (precise && point.role !== "reference" ? ` ${point.precision}` : "");
  const names = distinct(
    contest.arena.points
      .toSorted((a, b) => (a.role === "reference") - (b.role === "reference"))
      .map(nameOf),
  );
  return [...groupBy(among, nameOf)].flatMap(([name, some]) => {
    const index = names.indexOf(name);
    const byModel = several || some[0].role === "reference";
    const color = byModel ? modelColour(some[0]) : cycle(PALETTE, index);
    const marker = { color, symbol: cycle(SHAPES, index), size: 10, line: { color, width: 1.5 } };
    const trace = (own, style) => ({
      ...at(own),
      mode: "markers",
      showlegend: false,
      hoverinfo: "text",
      customdata: own.map((point) => point.id),
      hovertext: own.map((point) => hoverText(point, contest)),
      marker: { ...marker, ...style },
    });
    const filled = (point) => front.has(point) || !contest.score;
    return [
      { x: [null], y: [null], name: plain(name), legendrank: index, mode: "markers", marker },
      trace(some.filter((point) => !filled(point)), { color: "#fff", size: 8 }),
      trace(some.filter(filled)),
    ];
  });
}

const references = (arena, column) =>
  [
    ...groupBy(
      arena.points.filter((p) => p.role === "reference" && p[column] != null),
      (p) => p.variant,
    ).values(),
  ].map(([first]) => first);

const withIntervals = (among, column) =>
  among.flatMap((point) => [point[column], ...(intervalOf(point, column) ?? [])]);

/** The references that score so far behind that they would leave the models under half the plot. */
function farReferences(arena, plotted, column) {
  const models = plotted.filter((point) => point.role !== "reference");
  if (models.length < 2) return [];
  const sign = columns[column].higher_is_better ? -1 : 1;
  const losses = withIntervals(models, column).map((value) => sign * value);
  const [best, worst] = [Math.min(...losses), Math.max(...losses)];
  return references(arena, column).filter((point) => sign * point[column] - worst > worst - best);
}

const referenceText = (point, column, { k }) =>
  plain(`${point.variant}${k > 1 ? " (one prediction)" : ""}: ${show(column, point[column])}`);

const referenceLine = (point, column, contest, index) =>
  guide(
    { xref: "paper", x0: 0, x1: 1, y0: point[column], y1: point[column] },
    {
      line: { color: MUTED, width: 1.25, dash: "dash" },
      label: {
        text: referenceText(point, column, contest),
        textposition: index % 2 ? "end" : "middle",
        yanchor: index % 2 ? "top" : "bottom",
        font: { size: 11, color: MUTED },
      },
    },
  );

/** At the edge that they lie beyond. A line there would be read against the wrong tick. */
function farLabel(far, column, contest, winner) {
  const { higher_is_better: up } = columns[column];
  const row = (point) => {
    const cost = contest.points.includes(point) && point[view.cost];
    const at = cost ? ` at ${show(view.cost, cost)}` : "";
    const text = `${up ? "↓" : "↑"} ${referenceText(point, column, contest)}${at}`;
    return point.variant === winner?.variant ? `<b>${text} (the choice)</b>` : text;
  };
  return {
    xref: "paper",
    yref: "paper",
    x: 0,
    y: up ? 0 : 1,
    text: far.map(row).join("<br>"),
    align: "left",
    showarrow: false,
    font: { size: 12, color: INK },
  };
}

/** The score's axis, with the lines of the budget and of the references that are near. */
function scoreAxis({ contest, far }, among, whiskered) {
  const { arena, score } = contest;
  const column = judged(arena, score);
  const lines = references(arena, column).filter((point) => !far.includes(point));
  const ends = [...withIntervals(whiskered, column), ...[...among, ...lines].map((p) => p[column])];
  const [low, high] = [Math.min(...ends), Math.max(...ends)];
  const pad = (high - low || 1) * 0.08;
  const { unit, higher_is_better: up } = columns[column];
  // Room for the label of the far references.
  const room = pad * far.length;
  const range = up ? [low - pad - room, high + pad] : [low - pad, high + pad + room];
  const title = [
    fullLabel(column),
    unit,
    arena.simulated && "simulated data",
    `${up ? "higher" : "lower"} is better`,
  ];
  return {
    yaxis: axis(title.filter(Boolean).join(", "), { range }),
    guides: [
      ...budgetShapes("y", arena.budget[score] ?? arena.budget[column], 1, range),
      ...lines.map((point, index) => referenceLine(point, column, contest, index)),
    ],
  };
}

/** Where nothing was scored, each point has a row. */
const namesAxis = (among) => ({
  yaxis: axis("", {
    tickvals: among.map((_, i) => i),
    ticktext: among.map((p) => plain(p.label)),
    range: [among.length - 0.4, -0.9],
  }),
  guides: [],
});

/** On the better side of the winner, where few points can be, and with nothing opaque behind it. */
function winnerLabel(winner, x, y, [low, high], { higher_is_better: up }) {
  const toLeft = x > (low + high) / 2;
  return {
    x,
    y,
    text: `<b>${plain(winner.label)}</b>`,
    font: { color: INK, size: 12 },
    xanchor: toLeft ? "right" : "left",
    ax: toLeft ? -18 : 18,
    ay: up ? -20 : 20,
    standoff: 11,
    arrowhead: 0,
    arrowwidth: 1,
    arrowcolor: INK,
  };
}
