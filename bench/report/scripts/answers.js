// The first screen: what to ship on each profile, and why each rival lost.

const answers = new Map();

/** Decide again for one arena, or for all, and redraw. */
function renderAnswers(only = null) {
  for (const contest of headline.filter(({ arena }) => !only || arena === only)) {
    const decision = decide(contest);
    answers.set(contest, { row: overviewRow(decision), card: answerCard(decision) });
  }
  const all = [...answers.values()];
  const headers = ["Profile and data", "Recommended", ["Cost"], ["Score on test"], "Runner-up"];
  put(
    byId("answers"),
    all.length > 1 &&
      h(
        "div.card.overview",
        grid(
          headers,
          all.map(({ row }) => row),
        ),
      ),
    all.map(({ card }) => card),
  );
}

const anchorOf = (contest) => `answer-${headline.indexOf(contest)}`;

function overviewRow({ contest, winner, runnerUp }) {
  const { arena, score } = contest;
  return h(
    "tr",
    h("td", h("a", { href: `#${anchorOf(contest)}` }, contest.title), arenaBadges(arena)),
    h(
      "td",
      winner ? [h("b", winner.label), pointBadges(winner)] : h("span.worse", "None qualifies"),
    ),
    num(
      winner && [h("span.muted", labelOf(arena.cost), " "), show(arena.cost, winner[arena.cost])],
    ),
    num(winner && score && [h("span.muted", labelOf(score), " "), show(score, winner[score])]),
    h("td.muted", runnerUp?.label),
  );
}

function answerCard(decision) {
  const { contest, winner, losers } = decision;
  const { arena } = contest;
  const explore = () => (selectContest(contest), byId("explore").scrollIntoView());
  const loserRow = (point) =>
    h(
      "tr",
      { "data-stage": decision.lossOf(point).stage },
      h(
        "td",
        pointLink(point),
        point === decision.runnerUp && badge("runner-up"),
        pointBadges(point),
      ),
      h("td", reason(decision, point), fromBaseline(contest, point)),
    );
  return h(
    "article.card.answer",
    { id: anchorOf(contest) },
    h(
      "div",
      h(
        "p.eyebrow",
        contest.title,
        arenaBadges(arena),
        isEdited(arena) && badge("budget edited", "warn"),
      ),
      h(
        "h2",
        winner
          ? [contest.score ? "Ship " : "On cost alone: ", pointLink(winner)]
          : "Nothing qualifies",
      ),
      h("p.sentence", winnerSentence(decision)),
      winner && winnerFacts(decision),
      h("p.screen-only", h("button.link", { onclick: explore }, "Plot it and move the budget ↓")),
    ),
    losers.length > 0 &&
      h(
        "div",
        h(
          "h3",
          losers.length > 1 ? `Why the other ${losers.length} lost ` : "Why the other lost ",
          contest.score && h("small", evidenceOf(contest)),
        ),
        h("div.losers", h("table", h("tbody", someRows(losers, loserRow, 25)))),
      ),
  );
}

const evidenceOf = ({ arena, points: among }) =>
  (arena.validated ? "on validation" : "on test") +
  (among.every((point) => point.seeds === 1) ? "; with one seed, a small gap may be luck" : "");

function fromBaseline({ arena, score }, point) {
  const baseline = points[arena.baseline];
  if (!baseline || baseline === point) return null;
  const change = changeFrom(baseline, point, score, arena.cost, true);
  return change.length > 0 && h("div", h("small", "From the baseline: ", change));
}

function baselineSentence({ arena, score }, winner) {
  const baseline = points[arena.baseline];
  if (!baseline) return null;
  if (baseline === winner) return h("p.sentence", "It is the baseline: keep what you have.");
  const change = changeFrom(baseline, winner, score, arena.cost);
  const shared = score && sharedScore(score, winner, baseline);
  const onTest =
    arena.validated &&
    shared &&
    baseline[shared] != null &&
    showChange(shared, winner[shared] - baseline[shared]);
  return h(
    "p.sentence",
    `Against the baseline, ${baseline.label}: `,
    change,
    onTest && ` on validation (${onTest} on test)`,
    ".",
  );
}

function winnerFacts(decision) {
  const { contest, winner, runnerUp } = decision;
  const { arena, score } = contest;
  const tile = (column, foot) =>
    winner[column] != null &&
    h(
      "div",
      h("small", fullLabel(column)),
      h("b", show(column, winner[column])),
      h("small", foot),
    );
  const spread = (column) => {
    const sd = winner[`${column}_seed_sd`];
    return sd == null
      ? showInterval(column, intervalOf(winner, column))
      : `SD ${showSize(column, sd)}, ${winner.seeds} seeds`;
  };
  const costs = distinct([arena.cost, ...Object.keys(arena.budget), "peak_memory_mib", "macs"]);
  const shown = [
    ...(score ? distinct([judged(arena, score), score]) : []),
    ...costs.filter((column) => !isScore(column) && winner[column] != null),
  ];
  return [
    baselineSentence(contest, winner),
    h(
      "div.tiles",
      shown.slice(0, 4).map((column) => tile(column, spread(column))),
    ),
    wideTieWarning(decision),
    referenceWarning(contest, winner),
    budgetWarnings(winner),
    winner.notes.map((note) => h("p.caveat", note)),
    runnerUp &&
      h(
        "p.runner-up",
        h("span.muted", "Runner-up: "),
        pointLink(runnerUp),
        " · ",
        changeFrom(winner, runnerUp, score, arena.cost),
      ),
    h("pre.command", exportCommand(winner)),
    winner.folds * winner.seeds > 1 &&
      h(
        "small",
        `Scores are the mean of ${foldsAndSeeds(winner)}. The command exports the one that was timed.`,
      ),
  ];
}

const foldsAndSeeds = ({ folds, seeds }) =>
  [folds > 1 && `${folds} folds`, seeds > 1 && `${seeds} seeds`].filter(Boolean).join(" × ");

/** A tie may only mean too little evidence. `wide_tie` in decision.py is the same rule. */
function wideTieWarning({ contest: { arena, score }, winner, losers, lossOf }) {
  if (!score) return null;
  const column = judged(arena, score);
  const { loss } = ranking(arena, column);
  const rivals = losers.filter((point) => point.status === "ok" && !lossOf(point).column);
  const [best] = rivals.toSorted((a, b) => loss[a.id] - loss[b.id]);
  const error = Math.abs(columns[column].higher_is_better - winner[column]);
  if (!best || loss[winner.id] - loss[best.id] <= study.wideTie * error) return null;
  const figures = `${show(score, best[column])} against ${show(score, winner[column])}`;
  const cure = "More seeds or more data to choose on would settle it.";
  return h("p.caveat", `${best.label} may be more accurate (${figures}), or lucky. ${cure}`);
}

/** Neither a best-of-K front nor validation guarantees that a winner beats the velocity models. */
function referenceWarning({ arena, score }, winner) {
  if (!score || winner.role === "reference") return null;
  for (const other of references(arena, score)) {
    const shared = sharedScore(score, winner, other);
    const { loss } = ranking(arena, shared);
    if (other[shared] == null || loss[winner.id] <= loss[other.id]) continue;
    const figures = `${show(shared, winner[shared])} against ${show(shared, other[shared])}`;
    return h(
      "p.caveat",
      `On test, its ${labelOf(shared)} is worse than ${other.variant}'s: ${figures}.`,
    );
  }
  return null;
}

function budgetWarnings(winner) {
  return Object.entries(winner.arena.budget).map(([name, { min = -Infinity, max = Infinity }]) => {
    const column = judged(winner.arena, name);
    const ends = intervalOf(winner, column);
    const text = `The interval of its ${inSentence(column)} reaches outside the budget.`;
    return ends && (ends[0] < min || ends[1] > max) && h("p.caveat", text);
  });
}
