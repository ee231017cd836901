// Figures as people read them, by the scales of figures.py.

const digits = new Intl.NumberFormat("en", {
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
});
const labelOf = (column) => columns[column].label;
const isScore = (column) => columns[column].kind === "score";

/** [unit, its size] for a value of this magnitude. */
function unitFor(column, value, scales = study.scales) {
  const { unit, kind } = columns[column];
  const steps = scales[unit || kind] ?? [[unit, 1]];
  return steps.findLast(([, size]) => Math.abs(value) >= size * 0.9995) ?? steps[0];
}

function show(column, value, scales = study.scales) {
  if (value == null) return "–";
  if (columns[column].kind === "text") return String(value);
  const [unit, size] = unitFor(column, value, scales);
  const whole = value === 0 || (columns[column].kind === "count" && size === 1);
  const text = whole ? String(Math.round(value)) : digits.format(value / size);
  return unit ? `${text}\u00a0${unit}` : text;
}

const showSize = (column, change) => show(column, Math.abs(change), study.changeScales);
const showChange = (column, change) => (change < 0 ? "−" : "+") + showSize(column, change);

/** The 95% interval of a point's figure, or null. */
function intervalOf(point, column) {
  const ends = ["lo", "hi"].map(
    (end) => point[column === "latency_p50_ms" ? `latency_p50_${end}_ms` : `${column}_${end}`],
  );
  return ends.includes(undefined) || ends.includes(null) ? null : ends;
}

/** "1.20 to 1.50 m": a unit that both ends share is written once. */
const showRange = (low, high) => `${low} to ${high}`.replace(/(\u00a0\S+)( to .*\1)$/, "$2");
const showInterval = (column, ends) => ends && showRange(...ends.map((end) => show(column, end)));

function whyMissing(point, column) {
  if (point.status !== "ok") return point.error ?? point.status;
  return point.missing[column] ?? "not measured in this run";
}

/** A table cell. A missing figure says why. */
function figureCell(point, column) {
  if (point[column] == null) return num({ title: whyMissing(point, column) }, "–");
  return num(
    { title: showInterval(column, intervalOf(point, column)) },
    show(column, point[column]),
  );
}

/** A score's label with its split; any other column's label as it is. */
const fullLabel = (column) =>
  isScore(column) && !column.startsWith("val_") ? `${labelOf(column)} (test)` : labelOf(column);
