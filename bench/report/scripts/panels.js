// The smaller panels of a point's details. Each gives null where it has nothing to show.

const line = (x, y, colour, more = {}) => ({
  x,
  y,
  mode: "lines",
  connectgaps: true,
  line: { color: colour, width: 2 },
  hoverinfo: "x+y",
  ...more,
});
const bars = (x, y) => ({ type: "bar", x, y, marker: { color: PALETTE[0] }, hoverinfo: "x+y" });

function histogramPanel(point, { histogram }) {
  if (!histogram) return null;
  const {
    counts,
    span_ms: [low, high],
    slowest_ms: slowest,
  } = histogram;
  const { size, log, layout: xaxis } = scaledAxis("latency_p50_ms", [low, high], "Latency");
  const edges = [...counts, 0].map((_, i) => (low * (high / low) ** (i / counts.length)) / size);
  const outline = line([edges[0], ...edges], [0, ...counts, 0], PALETTE[0], { fill: "tozeroy" });
  outline.line.shape = "hv";
  const marks = ["p50", "p99"].filter(
    (name) => point[`latency_${name}_ms`] <= high && point[`latency_${name}_ms`] != null,
  );
  const at = (name) => point[`latency_${name}_ms`] / size;
  const layout = {
    xaxis,
    yaxis: axis("Calls"),
    margin: { t: 20 },
    shapes: marks.map((name) => guideAtX(at(name))),
    annotations: marks.map((name) => ({
      x: log ? Math.log10(at(name)) : at(name),
      y: 1,
      yref: "paper",
      yanchor: "bottom",
      text: name,
      showarrow: false,
    })),
  };
  const caption = `The slowest call took ${show("latency_p50_ms", slowest)}${slowest > high ? ", and is counted in the last bin" : ""}.`;
  return h("figure", chart([outline], layout), h("figcaption", caption));
}

const crowdPanel = (point) => study.crowds[point.id] && h("figure", crowdChart([point]));

function trainingPanel(point, { training }) {
  if (!training?.curve.length) return null;
  const [steps, loss, error] = [0, 1, 2].map((i) => training.curve.map((row) => row[i]));
  const traces = [
    line(steps, error, PALETTE[0], { mode: "lines+markers", marker: { size: 4 } }),
    line(steps, loss, MUTED, {
      yaxis: "y2",
      line: { color: MUTED, width: 1.5, dash: "dash" },
    }),
  ];
  const layout = {
    xaxis: axis("Step", { rangemode: "tozero" }),
    yaxis: axis("Validation error"),
    yaxis2: axis("Training loss (dashed)", {
      overlaying: "y",
      side: "right",
      showgrid: false,
      tickmode: "auto",
    }),
    margin: { r: 56 },
    shapes: [guideAtX(training.best_step)],
  };
  const caption = `The weights of step ${training.best_step} were kept.${training.still_improving ? " It was still improving." : ""}`;
  return h("figure", chart(traces, layout), h("figcaption", caption));
}

const horizonPanel = (point, { horizon }) =>
  horizon &&
  h(
    "figure",
    chart([line(horizon.seconds, horizon.error_m, PALETTE[0])], {
      xaxis: axis("Seconds ahead"),
      yaxis: axis("Error on test, m", { rangemode: "tozero" }),
    }),
  );

const modesPanel = (point, { mode_share: shares }) =>
  shares?.length > 1 &&
  h(
    "figure",
    chart(
      [
        bars(
          shares.map((_, i) => i + 1),
          shares,
        ),
      ],
      {
        xaxis: axis("Mode", { showgrid: false }),
        yaxis: axis("Share of samples", { tickformat: ".0%" }),
      },
    ),
  );

function slicesPanel(point, { slices }) {
  const { score } = point.arena;
  const scores = distinct([score, study.top1[score]]).filter((name) =>
    slices?.some(([of]) => of === name),
  );
  if (!scores.length) return null;
  const sorted = slices.toSorted((a, b) =>
    `${a[1]} ${a[2]}`.localeCompare(`${b[1]} ${b[2]}`, "en", { numeric: true }),
  );
  const rows = [
    ...groupBy(sorted, ([, slice, value]) => JSON.stringify([slice, value])).values(),
  ].map((some) => {
    const [[, slice, value, samples]] = some;
    const cell = (name) => {
      const [, , , , mean, low, high] = some.find(([of]) => of === name) ?? [];
      return num(
        show(name, mean),
        low != null && h("small", ` ±\u00a0${showSize(name, (high - low) / 2)}`),
      );
    };
    return h(
      "tr",
      h("td", h("span.muted", `${slice} `), value),
      num(samples.toLocaleString("en")),
      scores.map(cell),
    );
  });
  const headers = [
    point.folds > 1 ? "Slice, pooled over folds" : "Slice",
    ["Samples"],
    ...scores.map((name) => [fullLabel(name)]),
  ];
  return grid(headers, rows);
}

function blamePanel(point, { blame }) {
  if (!blame?.length) return null;
  const worst = blame.toSorted((a, b) => b.error_alone - a.error_alone);
  const row = ({ module, error_alone: error, activation_range: range }) =>
    h(
      "tr",
      h("td", module),
      h(
        "td",
        error > 0 && h("span.bar", { style: `width: ${(100 * error) / worst[0].error_alone}%` }),
      ),
      num(error == null ? "–" : `${digits.format(100 * error)}%`),
      num(range == null ? "–" : digits.format(range)),
    );
  return grid(
    ["Module", "", ["Output error, if INT8 alone"], ["Largest activation"]],
    someRows(worst, row, 8),
  );
}

function casesPanel(point, { cases }) {
  if (cases.length < 2) return null;
  const { arena } = point;
  const scores = arena.score ? distinct([judged(arena, arena.score), arena.score]) : [];
  const row = (one) =>
    h(
      "tr",
      h("td", one.fold),
      h("td", one.seed),
      h("td", h("code", one.case)),
      one.status === "ok"
        ? scores.map((name) => num(show(name, one[name])))
        : num({ colspan: 2 }, h("span.worse", one.status)),
    );
  const spreads = [
    ["seed", "seeds"],
    ["fold", "folds"],
  ].map(([key, word]) => {
    const sd = point[`${arena.score}_${key}_sd`];
    return sd != null && `SD over ${word}, on test: ${showSize(arena.score, sd)}. `;
  });
  return [
    grid(
      ["Fold", "Seed", "Case", ...scores.map((name) => [fullLabel(name)])],
      someRows(cases, row, 15),
    ),
    h("p", h("small", spreads)),
  ];
}
