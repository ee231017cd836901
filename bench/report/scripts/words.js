// Decisions and differences, in words.

const pointLink = (point) =>
  h("button.link", { "data-point": point.id, onclick: () => openDetail(point) }, point.label);

const pointBadges = (point) => [
  point.id === point.arena.baseline && badge("baseline"),
  point.ownNotes.length > 0 && badge("note", "warn", point.ownNotes.join("\n")),
];

const arenaBadges = (arena) => [
  arena.simulated && badge("simulated data", "warn"),
  arena.score && !arena.validated && badge("selected on test", "warn"),
  arena.timed_apart &&
    badge("not all timed together", "warn", "Latencies timed apart hold the machine's drift."),
];

/** Two points share a best-of-K score only at one K; otherwise its top-1 form is compared. */
const sharedScore = (score, a, b) => (a.k !== b.k && study.top1[score]) || score;

/** "better", "worse" or "tie" for `point` against `other`; null if either lacks the figure. */
function verdict(column, point, other) {
  if (point[column] == null || other[column] == null) return null;
  const { beats } = ranking(point.arena, column);
  return beats(point.id, other.id) ? "better" : beats(other.id, point.id) ? "worse" : "tie";
}

function changeText(column, point, other) {
  const change = point[column] - other[column];
  const percent = Math.abs((100 * change) / other[column]);
  const share = percent < 10 ? percent.toFixed(1) : Math.round(percent).toLocaleString("en");
  const together = point.run === other.run && point.timing_group === other.timing_group;
  const apart = columns[column].unit === "ms" && !together ? ", timed apart" : "";
  return showChange(column, change) + (Number.isFinite(percent) ? ` (${share}%${apart})` : "");
}

/**
 * "latency +9 µs (12%), no detectable change in ADE", on the split that decides.
 * The brief form, for lists, leaves out percentages and the names that units make plain.
 */
function changeFrom(other, point, score, cost, brief = false) {
  const names = [cost, score && sharedScore(score, point, other)].filter(Boolean);
  const parts = names.map((name) => {
    const column = judged(point.arena, name);
    const found = verdict(column, point, other);
    if (found === "tie") return h("span.tie", `no detectable change in ${inSentence(name)}`);
    if (!found) return null;
    if (!brief)
      return [`${inSentence(name)} `, h(`span.${found}`, changeText(column, point, other))];
    const change = showChange(column, point[column] - other[column]);
    return isScore(name) ? `${labelOf(name)} ${change}` : change;
  });
  return parts.filter(Boolean).flatMap((part, index) => (index ? [", ", part] : [part]));
}

/** A label in mid-sentence: "latency p50", but "MACs". */
const inSentence = (column) =>
  labelOf(column).replace(/^[A-Z][a-z]+\b(?!-)/, (word) => word.toLowerCase());

function budgetText(arena) {
  const limits = Object.entries(arena.budget).flatMap(([column, sides]) =>
    Object.entries(sides).map(
      ([side, limit]) =>
        `${inSentence(judged(arena, column))} ${side === "max" ? "≤" : "≥"}\u00a0${show(column, limit)}`,
    ),
  );
  return limits.join(" and ");
}

function reason(decision, point) {
  const { contest, winner } = decision;
  const { stage, column, rival: rivalId } = decision.lossOf(point);
  if (stage === "broken") {
    const word = { failed: "Failed", unsupported: "Unsupported", incomplete: "Incomplete" }[
      point.status
    ];
    return [h("span.worse", `${word}: `), (point.error ?? "").split("\n")[0]];
  }
  if (column) {
    const read = judged(contest.arena, column);
    if (point[read] == null) return [h("b", `No ${inSentence(read)}: `), whyMissing(point, read)];
    const { min, max } = contest.arena.budget[column];
    const limit =
      point[read] > max
        ? `${showSize(column, point[read] - max)} over`
        : `${showSize(column, min - point[read])} under`;
    return [
      h("b", "Outside the budget: "),
      `${inSentence(read)} is ${show(read, point[read])}, which is ${limit}`,
    ];
  }
  if (stage === "tie") return [h("b", "A tie: "), "no detectable difference from the choice"];
  const rival = points[rivalId];
  const [first, second] = decidingColumns(contest);
  const lost = stage === "first" ? first : second;
  const word = isScore(lost) ? "Less accurate" : columns[lost].unit === "ms" ? "Slower" : "Heavier";
  const name = inSentence(lost.replace(/^val_/, ""));
  return [
    h("b", word, rival !== winner && ` than ${rival.label}`, ": "),
    point[lost] == null ? `no ${name}` : `${name} ${changeText(lost, point, rival)}`,
    stage === "second" && contest.score && ", and not detectably more accurate",
  ];
}

/** Why the winner won, in one sentence. */
function winnerSentence(decision) {
  const { contest, winner, losers, lossOf } = decision;
  const limits = budgetText(contest.arena);
  const lightest = columns[contest.arena.cost].unit === "ms" ? "fastest" : "lightest";
  if (!winner) {
    const blocked = losers.some((point) => lossOf(point).stage === "budget");
    return blocked ? `No variant has ${limits}.` : "No variant has the figures to choose on.";
  }
  const within = limits ? ` with ${limits}` : "";
  if (!contest.score)
    return `The ${lightest} variant${within}. No accuracy was measured, so this ranks cost alone.`;
  const rivals = losers.filter((point) => !lossOf(point).column && point.status === "ok");
  if (!rivals.length) return `The only candidate${within}.`;
  const column = judged(contest.arena, contest.score);
  const { loss } = ranking(contest.arena, column);
  if (rivals.every((point) => loss[winner.id] <= loss[point.id]))
    return `The most accurate variant${within}.`;
  return `The ${lightest} of the variants that tie for the best accuracy${within}.`;
}

/** The command that hands a point's files over. Case ids hold no character that a shell reads. */
const exportCommand = (point) => `bench export ${study.runs[point.run].path} ${point.case}`;
