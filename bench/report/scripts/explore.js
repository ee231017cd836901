// The trade-off section: what is plotted, the filters, and the ladder from light to heavy.

const COSTS = [
  "latency_p50_ms",
  "latency_p90_ms",
  "latency_p99_ms",
  "loaded_p99_ms",
  "device_ms",
  "peak_memory_mib",
  "process_memory_mib",
  "device_memory_mib",
  "macs",
  "flops",
  "dram_measured_mb",
  "dram_modelled_mb",
  "energy_mj",
  "model_bytes",
  "parameter_count",
];
const FILTERS = ["model", "runtime", "precision", "threads"];
const MOST_RUNGS = 40;

function costsOf(arena) {
  const budgeted = Object.keys(arena.suiteBudget).filter((column) => !isScore(column));
  return distinct([...budgeted, arena.cost, ...COSTS]).filter(
    (column) => column === arena.cost || has(arena.points, column),
  );
}

function selectContest(contest) {
  const moved = contest.arena !== view.contest?.arena;
  if (moved) Object.assign(view, { cost: costsOf(contest.arena)[0], hidden: new Set() });
  view.contest = contest;
  put(document.querySelector("#explore .where"), contest.title, arenaBadges(contest.arena));
  renderControls();
  renderBudget();
  renderChoice();
  if (moved) renderEffects(contest.arena);
  renderAcross(contest);
}

function renderControls() {
  const { contest } = view;
  const { arena } = contest;
  const scoreText = ({ score, k }) => labelOf(score) + (k ? `, K=${k}` : "");
  const pickArena = (picked) => {
    const alike = picked.contests.find(
      ({ score, k }) => score === contest.score && k === contest.k,
    );
    selectContest(alike ?? picked.contests[0]);
  };
  const pickCost = (cost) => ((view.cost = cost), renderBudget(), renderChoice());
  const filters = FILTERS.map((column) => {
    const values = distinct(contest.points.map((point) => point[column]));
    const box = (value) => {
      const key = `${column}=${value}`;
      const onchange = () => (view.hidden.delete(key) || view.hidden.add(key), renderChoice());
      const text = column === "threads" ? `${value} thread${value > 1 ? "s" : ""}` : value;
      return h(
        "label",
        h("input", { type: "checkbox", checked: !view.hidden.has(key), onchange }),
        text,
      );
    };
    return values.length > 1 && values.map(box);
  });
  put(
    byId("controls"),
    arenas.length > 1 &&
      choice(
        "Profile",
        arenas.map((one) => [one, one.title]),
        arena,
        pickArena,
      ),
    choice(
      "Cost",
      costsOf(arena).map((column) => [column, labelOf(column)]),
      view.cost,
      pickCost,
    ),
    contest.score &&
      choice(
        "Score",
        arena.contests.map((one) => [one, scoreText(one)]),
        contest,
        selectContest,
      ),
    filters,
  );
}

let nextPlot = null;

/** The text changes at once; the plot follows, and skips states that a drag has already left. */
function renderChoice() {
  const { contest, cost } = view;
  const { arena, score } = contest;
  const among = contest.points.filter(
    (p) => !FILTERS.some((column) => view.hidden.has(`${column}=${p[column]}`)),
  );
  const decision = decide(contest, among);
  const { winner } = decision;
  const column = judged(arena, score ?? cost);
  const plotted = among.filter((point) => point[cost] != null && point[column] != null);
  const [first, second] = [ranking(arena, column), ranking(arena, cost)];
  const lightFirst = (a, b) => a[cost] - b[cost] || first.loss[a.id] - first.loss[b.id];
  const frontAmong = (some) =>
    frontOf(
      first,
      second,
      some.map((p) => p.id),
    )
      .map((id) => points[id])
      .sort(lightFirst);
  const front = frontAmong(plotted);
  const within = frontAmong(plotted.filter((point) => !overBudget(point)));
  const rungs = score
    ? distinct([...front, ...within, ...plotted.filter((p) => p === winner)])
    : [...plotted];
  const level = ranking(arena, decidingColumns(contest)[0]);
  const tied = plotted.filter(
    (p) => winner && p !== winner && !level.beats(p.id, winner.id) && !level.beats(winner.id, p.id),
  );
  const far = score ? farReferences(arena, plotted, column) : [];

  renderLadder(decision, rungs.sort(lightFirst), new Set(front));
  const unplotted = among.filter((point) => point[cost] == null || point[column] == null);
  const whyNot = (point) => whyMissing(point, point[cost] == null ? cost : column).split("\n")[0];
  put(
    byId("pareto-key"),
    score
      ? "Filled points are the front. "
      : plotted.length > MOST_COST_ROWS && `The lightest ${MOST_COST_ROWS} are drawn. `,
    `A thick ring marks the choice, thin rings what ties with it on ${score ? "accuracy" : "cost"}. `,
    tied.length > MOST_RINGS && `Of the ${tied.length} that tie, ${MOST_RINGS} have a ring. `,
    far.length > 0 && "The arrow marks a reference that lies off the scale. ",
    "Whiskers are each point's own 95% interval; ties come from paired ones, which are narrower. ",
    h("span.screen-only", "Click a point for its details; drag to zoom, double-click to go back. "),
    unplotted.length > 0 &&
      h(
        "b",
        `${unplotted.length} not plotted: ${distinct(unplotted.map(whyNot)).slice(0, 2).join("; ")}`,
      ),
  );
  if (!nextPlot) {
    afterPaint(() => {
      const plot = nextPlot;
      nextPlot = null;
      drawPareto(plot);
    });
  }
  nextPlot = { contest, plotted, front, winner, tied, far };
}

function renderLadder(decision, rungs, front) {
  const {
    contest: { arena, score },
    winner,
  } = decision;
  const start = Math.max(
    0,
    Math.min(rungs.indexOf(winner) - MOST_RUNGS / 2, rungs.length - MOST_RUNGS),
  );
  const rung = (point, index) => {
    const below = rungs[start + index - 1];
    const figures = [show(view.cost, point[view.cost])];
    if (score)
      figures.push(`${arena.validated ? "val. " : ""}${show(score, point[judged(arena, score)])}`);
    if (score && arena.validated) figures.push(`test ${show(score, point[score])}`);
    return h(
      `li.${point === winner ? "chosen" : overBudget(point) ? "over" : "within"}`,
      { "data-front": front.has(point) },
      pointLink(point),
      point === winner && badge("choice", "pick"),
      overBudget(point) && badge("outside budget"),
      pointBadges(point),
      h("div", figures.join(" · ")),
      below && h("div.muted", "Step: ", changeFrom(below, point, score, view.cost, true)),
    );
  };
  const list = h("ol", rungs.slice(start, start + MOST_RUNGS).map(rung));
  put(
    byId("ladder"),
    h(
      "h3",
      "From light to heavy ",
      rungs.length > MOST_RUNGS && h("small", `${MOST_RUNGS} of ${rungs.length}`),
    ),
    !winner && h("p.caveat", winnerSentence(decision)),
    list,
  );
  const chosen = list.querySelector(".chosen");
  if (chosen)
    list.scrollTop =
      chosen.offsetTop - list.offsetTop - list.clientHeight / 2 + chosen.clientHeight / 2;
}
