// What each axis costs and buys, from the pairs that effects.py found.

const SETTING_AXES = ["runtime", "precision", "threads"];
const MOST_STEPS = 30;

function renderEffects(arena) {
  const found = study.effects.filter((effect) => arenas[effect.arena] === arena);
  const splits = arena.score ? (arena.validated ? ["val", "test"] : ["test"]) : [];
  const headers = (first) => [
    first,
    "Held equal",
    [labelOf(arena.cost)],
    ...splits.map((split) => [
      `${labelOf(arena.score)} (${split === "val" ? "validation" : "test"})`,
    ]),
  ];
  const card = (title, first, effects) => {
    const steps = [
      ...groupBy(effects, (e) => JSON.stringify([e.model, e.axis, e.from, e.to, e.score])).values(),
    ];
    const rows = someRows(steps, (pairs) => stepRow(arena, pairs, ["cost", ...splits]), MOST_STEPS);
    return effects.length > 0 && h("div.card", h("h3", title), grid(headers(first), rows));
  };
  put(
    byId("effects"),
    h("h2", "What each axis costs and buys", h("span.where", arena.title, arenaBadges(arena))),
    card(
      "Architecture and training",
      "Step",
      found.filter((e) => !SETTING_AXES.includes(e.axis)),
    ),
    card(
      "Precision against FP32, runtime and threads",
      "Change",
      found.filter((e) => SETTING_AXES.includes(e.axis)),
    ),
    !found.length && h("p.muted", "No two variants here differ in one axis only."),
  );
}

function stepRow(arena, pairs, figures) {
  const [{ model, axis: name, from, to, score }] = pairs;
  const notes = distinct(
    pairs.flatMap((e) => [e.from_point, e.to_point].flatMap((id) => points[id].ownNotes)),
  );
  const compare = (effect) =>
    h(
      "button.link",
      { onclick: () => openDetail(points[effect.from_point], points[effect.to_point]) },
      heldText(effect),
    );
  const heldText = ({ held, from_point: id }) =>
    [held, study.runs.length > 1 && points[id].run_name].filter(Boolean).join(" · ") || "all else";
  const inner = (effect) =>
    h(
      "tr.inner",
      h("td"),
      h("td", compare(effect)),
      figures.map((f) => effectCell([effect], f)),
    );
  return h(
    "tr",
    h(
      "td",
      h("span.muted", `${model} `),
      h("b", `${name} ${from} → ${to}`),
      score !== arena.score && badge(`${labelOf(score)}, since K differs`),
      notes.length > 0 && badge("note", "warn", notes.join("\n")),
    ),
    h(
      "td",
      pairs.length === 1
        ? compare(pairs[0])
        : unfolder(`${pairs.length} settings`, () => pairs.map(inner)),
    ),
    figures.map((figure) => effectCell(pairs, figure)),
  );
}

/** One pair's change with its margin, or the range over several and how many are real. */
function effectCell(all, figure) {
  const pairs = all.filter((effect) => effect[`${figure}_change`] != null);
  if (!pairs.length) return num("–");
  const column = figure === "cost" ? pairs[0].cost : pairs[0].score;
  const changes = pairs.map((effect) => effect[`${figure}_change`]);
  const [low, high] = [Math.min, Math.max].map((end) => showChange(column, end(...changes)));
  const verdicts = groupBy(pairs, (effect) => effect[`${figure}_verdict`]);
  const margin = pairs.length === 1 && pairs[0][`${figure}_margin`];
  const range = low === high ? low : showRange(low, high);
  const within = margin > 0 && ` ±\u00a0${showSize(column, margin)}`;
  if (verdicts.size > 1) {
    const tally = [...verdicts].map(
      ([word, some]) => `${some.length} ${word === "tie" ? "tied" : word}`,
    );
    return num(range, h("div", h("small", tally.join(", "))));
  }
  if (verdicts.has("tie"))
    return num(h("span.tie", "no detectable change"), h("div", h("small", range, within)));
  return num(h(`span.${[...verdicts.keys()][0]}`, range), within && h("small", within));
}
