// The drawer with one point's details, or two side by side.

// A menu of thousands is slow to build and to read: it holds the points nearest in cost.
const MOST_RIVALS = 200;

// [title, panel, whether it shows the point's own case only and not all its folds and seeds]
const PANELS = [
  ["Time by module", modulesPanel],
  ["Slowest operators", operatorsPanel],
  ["Slowest kernels", kernelsPanel],
  ["Predictions on test", examplesPanel, true],
  ["Latency distribution", histogramPanel],
  ["Latency against crowd size", crowdPanel],
  ["Roofline", rooflinePanel],
  ["Training", trainingPanel, true],
  ["Score by slice", slicesPanel],
  ["Error by horizon", horizonPanel],
  ["Mode usage", modesPanel, true],
  ["What INT8 loses, by module", blamePanel, true],
  ["Folds and seeds", casesPanel],
];

/** A model that is not trained has no seed. */
const caseWords = ({ fold, seed }) => `fold ${fold}` + (seed == null ? "" : `, seed ${seed}`);

async function openDetail(...shown) {
  const details = await Promise.all(shown.map(detailOf));
  const drawer = byId("detail");
  const sides = (make) =>
    h(
      "div.sides",
      shown.map((point, i) => h("div", make(point, details[i]))),
    );
  const panels = PANELS.map(([title, panel, ownCase]) => {
    const made = new Map(shown.map((point, i) => [point, panel(point, details[i])]));
    const side = (point, { cases }) => {
      const own = ownCase && cases.length > 1 && cases.find((one) => one.case === point.case);
      return (
        made.get(point) && [
          h("h3", title, " ", own && h("small", caseWords(own))),
          made.get(point),
        ]
      );
    };
    return [...made.values()].some(Boolean) && sides(side);
  });
  dropCharts(drawer);
  put(
    drawer,
    h(
      "header",
      h(
        "div.controls.screen-only",
        comparePicker(shown),
        h("button.button", { onclick: closeDetail }, "Close"),
      ),
      sides((point) => [
        h("h2", point.label),
        h(
          "p.eyebrow",
          point.arena.title,
          arenaBadges(point.arena),
          point.id === point.arena.baseline && badge("baseline"),
        ),
      ]),
    ),
    sides((point) => [
      point.status !== "ok" &&
        h("div.grouped.failure", h("p", `${point.status}: ${point.error ?? ""}`)),
      point.notes.map((note) => h("p.caveat", note)),
    ]),
    figuresTable(shown),
    panels,
    sides(
      (point) =>
        point.status === "ok" && [h("h3", "To ship it"), h("pre.command", exportCommand(point))],
    ),
  );
  drawer.classList.toggle("two", shown.length > 1);
  drawer.hidden = false;
  drawer.scrollTop = 0;
  drawer.focus({ preventScroll: true });
}

function closeDetail() {
  dropCharts(byId("detail"));
  put(byId("detail")).hidden = true;
}

function comparePicker([point, other]) {
  const { cost, baseline, points: all } = point.arena;
  const distance = (one) => Math.abs(one[cost] - point[cost]) || 0;
  const nearest = all.toSorted((a, b) => distance(a) - distance(b)).slice(0, MOST_RIVALS);
  const listed = new Set([...nearest, points[baseline], other]);
  const rivals = all.filter((one) => one !== point && listed.has(one));
  const options = [[undefined, "nothing"], ...rivals.map((one) => [one, one.label])];
  const picker = choice("Compare with", options, other, (picked) =>
    openDetail(...[point, picked].filter(Boolean)),
  );
  return rivals.length ? picker : h("span");
}

/** Every figure that a point has or was asked for; the main ones first, the rest folded. */
function figuresTable(shown) {
  const [first, second] = shown;
  const { arena } = first;
  const wanted = (name) => shown.some((point) => point[name] != null || point.missing[name]);
  const all = Object.keys(columns).filter(
    (name) => columns[name].kind !== "text" && !/_(lo|hi|sd)(_ms)?$/.test(name) && wanted(name),
  );
  const scores = arena.score
    ? [judged(arena, arena.score), arena.score, study.top1[arena.score]]
    : [];
  const main = distinct([...scores, ...mainCosts(shown)]).filter((name) => all.includes(name));
  if (!main.length) return null;
  const cell = (point, name) => {
    if (point[name] == null) return h("td.muted", "– ", h("small", whyMissing(point, name)));
    const interval = showInterval(name, intervalOf(point, name));
    return h("td", show(name, point[name]), " ", h("small", interval));
  };
  const change = (name) => {
    const bare = name.replace(/^val_/, "");
    if (first[name] == null || second[name] == null) return num();
    if (sharedScore(bare, first, second) !== bare) return num(h("span.tie", "K differs"));
    const found = arena.rankings[name] ? verdict(name, second, first) : "unjudged";
    if (first[name] === second[name]) return num(h("span.tie", "same"));
    return num(
      h(
        `span.${found}`,
        found === "tie" ? "no detectable change" : changeText(name, second, first),
      ),
    );
  };
  const row = (name) =>
    h(
      "tr",
      h("td", fullLabel(name)),
      shown.map((point) => cell(point, name)),
      second && change(name),
    );
  const rest = all.filter((name) => !main.includes(name));
  const more =
    rest.length > 0 &&
    h(
      "tr.screen-only",
      h(
        "td",
        { colspan: 4 },
        unfolder(`${rest.length} more figures`, () => rest.map(row)),
      ),
    );
  return grid(
    second ? ["", first.label, second.label, ["Change"]] : ["", "Figure, with its 95% interval"],
    [main.map(row), more],
  );
}
