// The history page. It shares a scope with the report's dom.js, figures.js and charts.js.

const study = JSON.parse(byId("data").textContent);
const { columns, nights, points } = study;
const latest = nights.length - 1;

// By verdict: its state, and its mark on a line.
const VERDICTS = {
  failed: ["alarm", "x", "#b44400"],
  regressed: ["alarm", "triangle-up", "#b44400"],
  unconfirmed: ["doubt", "diamond-open", "#b07a00"],
  "not comparable": ["doubt", "square-open", "#b07a00"],
  vanished: ["doubt"],
  accepted: ["good", "circle", INK],
  improved: ["good", "triangle-down", "#006b5b"],
};
const view = { night: latest, column: Object.keys(columns)[0], point: null, filter: "" };

const day = (night) => night.finished.slice(0, 10);
const verdictOf = (verdict) => h(`span.verdict.${VERDICTS[verdict]?.[0] ?? "plain"}`, verdict);
const simulatedBadge = (point) =>
  point.simulated && isScore(view.column) && badge("simulated data", "warn");
const marksOf = (point) => point.marks.filter(([, , column]) => !column || column === view.column);

function showNight(index) {
  const strip = byId("strip").children;
  strip[view.night].setAttribute("aria-pressed", false);
  strip[index].setAttribute("aria-pressed", true);
  view.night = index;
  const night = nights[index];
  const rows = night.lines.map(([verdict, ...cells]) =>
    h("tr", h("td", verdictOf(verdict)), cells.map((cell) => h("td", cell))),
  );
  put(
    byId("night"),
    h(`h2.${night.state}`, night.headline, h("span.where", `${day(night)} · night ${night.name}`)),
    rows.length > 0 && grid(["Verdict", "Variant", "Change", "Why", "Against"], rows),
    night.more > 0 && h("p", `And ${night.more} more, in nights/${night.name}.json.`),
    night.context.map((sentence) => h("p", sentence)),
  );
}

function showTrend() {
  const { point, column } = view;
  const values = point.figures[column];
  const scale = scaledAxis(column, values);
  const scaled = (value) => (value == null ? null : value / scale.size);
  const hover = (index, words) => `${nights[index].name}: ${words}`;
  const trace = (indexes, y, words, more) => ({
    x: indexes.map((index) => nights[index].finished),
    y: indexes.map((index) => scaled(y(index))),
    customdata: indexes,
    text: indexes.map((index) => hover(index, words(index))),
    hoverinfo: "text",
    ...more,
  });
  const line = trace([...nights.keys()], (i) => values[i], (i) => show(column, values[i]), {
    mode: "lines+markers",
    line: { color: PALETTE[0], width: 1.5 },
    marker: { size: nights.length > 60 ? 3 : 6 },
    showlegend: false,
  });
  const marks = [...groupBy(marksOf(point), ([, verdict]) => verdict)].map(([verdict, own]) => {
    const [, symbol, color] = VERDICTS[verdict];
    const indexes = own.map(([index]) => index);
    const style = { mode: "markers", name: verdict, marker: { symbol, color, size: 10 } };
    return trace(indexes, (i) => values[i] ?? scale.low, () => verdict, style);
  });
  const pinned = scaled(values[point.baseline]);
  put(byId("chosen"), point.label, simulatedBadge(point));
  const layout = {
    xaxis: axis("", { type: "date" }),
    yaxis: scale.layout,
    showlegend: marks.length > 0,
    shapes: pinned == null ? [] : [guide({ y0: pinned, y1: pinned, xref: "paper", x0: 0, x1: 1 })],
  };
  draw(byId("trend"), [line, ...marks], roomy(layout), showNight);
}

function sparkline(values) {
  const [width, height] = [260, 24];
  const known = values.filter((value) => value != null);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  // At least a fifth of the figure from top to bottom, so that a steady line looks steady.
  const span = Math.max(high - low, Math.abs(high) / 5) || 1;
  const steps = values.map((value, index) => {
    if (value == null) return "";
    const x = 2 + ((width - 4) * index) / Math.max(latest, 1);
    const y = height / 2 - ((height - 4) * (value - (low + high) / 2)) / span;
    const place = `${x.toFixed(1)},${y.toFixed(1)}`;
    return values[index - 1] == null ? `M${place}h0` : `L${place}`;
  });
  const stroke = { stroke: PALETTE[0], "stroke-width": 1.2, "stroke-linecap": "round" };
  return svg("svg", { width, height }, svg("path", { d: steps.join(""), fill: "none", ...stroke }));
}

function pointRow(point) {
  const values = point.figures[view.column];
  const [pinned, now] = [values[point.baseline], values[latest]];
  const percent = pinned && now != null ? (100 * (now - pinned)) / Math.abs(pinned) : null;
  const tonight = marksOf(point).filter(([index]) => index === latest);
  const onclick = () => {
    view.point = point;
    showPoints();
    byId("chosen").scrollIntoView({ block: "nearest" });
  };
  return h(
    point === view.point ? "tr.chosen" : "tr",
    h("td", h("button.link", { onclick }, point.label), simulatedBadge(point)),
    h("td", sparkline(values)),
    num(show(view.column, pinned)),
    num(show(view.column, now)),
    num(percent == null ? "–" : `${percent < 0 ? "−" : "+"}${Math.abs(percent).toFixed(1)}%`),
    h("td", tonight.slice(0, 1).map(([, verdict]) => verdictOf(verdict))),
  );
}

/** What has a finding on the latest night comes first. */
function showPoints() {
  const order = Object.keys(VERDICTS);
  const rank = (point) =>
    Math.min(
      order.length,
      ...marksOf(point).flatMap(([index, verdict]) => (index === latest ? order.indexOf(verdict) : [])),
    );
  const having = points.filter((point) => point.figures[view.column]).sort((a, b) => rank(a) - rank(b));
  if (!having.includes(view.point)) view.point = having[0];
  const listed = having.filter((point) => point.label.toLowerCase().includes(view.filter));
  const headers = ["Variant", "Every night", ["Baseline"], ["Latest"], ["Change"], "Verdict"];
  put(byId("points"), grid(headers, someRows(listed, pointRow, 40)));
  showTrend();
}

put(
  byId("span"),
  latest ? `${nights.length} nights, ${day(nights[0])} to ${day(nights[latest])}` : "The first night",
);
put(
  byId("strip"),
  nights.map((night, index) => {
    const title = `${day(night)}: ${night.headline}`;
    return h(`button.${night.state}`, { title, onclick: () => showNight(index) });
  }),
).classList.toggle("few", nights.length < 100);
showNight(latest);

if (view.column) {
  const change = (key) => (value) => {
    view[key] = value;
    showPoints();
  };
  const figures = Object.keys(columns).map((column) => [column, fullLabel(column)]);
  const oninput = (event) => change("filter")(event.target.value.toLowerCase());
  put(
    byId("controls"),
    choice("Figure", figures, view.column, change("column")),
    h("label", "Filter", h("input", { type: "search", oninput })),
  );
  showPoints();
} else {
  byId("trend").closest("section").hidden = true;
}
