// The same variant on other profiles, and against the size of the crowd.

const MOST_CROWD_LINES = 7;

function renderAcross(contest) {
  dropCharts(byId("across"));
  const { arena } = contest;
  const parts = [profilesCard(arena), crowdCard(contest)].filter(Boolean);
  put(
    byId("across"),
    parts.length > 0 && [
      h("h2", "Across profiles and crowds", h("span.where", arena.dataset, arenaBadges(arena))),
      h("div.pair", parts),
    ],
  );
}

function profilesCard(arena) {
  const others = arenas.filter((one) => one.task === arena.task && one.dataset === arena.dataset);
  if (others.length < 2) return null;
  const batches = distinct(others.map((one) => one.batch)).length > 1;
  const same = [
    ...groupBy(
      others.flatMap((one) => one.points),
      (p) => `${p.variant} · ${p.precision}`,
    ),
  ];
  const runOf = (point) => (study.runs.length > 1 ? `${point.run_name}, ` : "");
  const entry = (point, several) =>
    h(
      "div",
      several && h("small", runOf(point), `${point.runtime}, ${point.threads} thr. `),
      h(
        "button.link",
        {
          onclick: () => openDetail(point),
          title: point[arena.cost] == null && whyMissing(point, arena.cost),
        },
        point.status === "ok" ? show(arena.cost, point[arena.cost]) : point.status,
      ),
    );
  const row = ([name, some]) =>
    h(
      "tr",
      h("td", name),
      others.map((one) => {
        const here = some.filter((point) => point.arena === one);
        return num(
          here.length
            ? here.map((point) => entry(point, here.length > 1))
            : h("span.muted", "not run"),
        );
      }),
    );
  const headers = [
    "Variant",
    ...others.map((one) => [one.profile + (batches ? `, batch ${one.batch}` : "")]),
  ];
  return h(
    "div.card",
    h("h3", `${labelOf(arena.cost)} on each profile${batches ? " and batch" : ""}`),
    grid(headers, someRows(same, row, 10)),
  );
}

function crowdCard(contest) {
  const { winner, runnerUp } = decide(contest);
  const timed = contest.points
    .filter((point) => study.crowds[point.id])
    .sort((a, b) => a.latency_p50_ms - b.latency_p50_ms);
  if (!timed.length) return null;
  const even = Array.from({ length: 5 }, (_, i) => timed[Math.round((i * (timed.length - 1)) / 4)]);
  const picked = [winner, runnerUp, ...(timed.length > MOST_CROWD_LINES ? even : timed)];
  const shown = timed.filter((point) => picked.includes(point)).reverse();
  const some =
    shown.length < timed.length &&
    h("small", `${shown.length} of ${timed.length} variants; each point's details have its own`);
  return h(
    "div.card",
    h("h3", `Latency against crowd size on ${contest.arena.profile} `, some),
    h("figure", crowdChart(shown, "div.chart.tall")),
  );
}

function crowdChart(shown, selector) {
  const y = scaledAxis(
    "latency_p50_ms",
    shown.flatMap((point) => study.crowds[point.id].map(([, ms]) => ms)),
  );
  // A model keeps its colour from the plot above, where that tells the lines apart.
  const byModel = shown.length > 1 && distinct(shown.map(modelColour)).length === shown.length;
  const traces = shown.map((point, index) => ({
    x: study.crowds[point.id].map(([agents]) => agents),
    y: study.crowds[point.id].map(([, ms]) => ms / y.size),
    name: plain(point.label),
    hoverinfo: "x+y",
    mode: "lines+markers",
    line: { color: byModel ? modelColour(point) : cycle(PALETTE, index), width: 1.75 },
    marker: { symbol: cycle(SHAPES, index), size: 7 },
  }));
  const layout = {
    xaxis: axis("Agents in the frame"),
    yaxis: y.layout,
    showlegend: shown.length > 1,
    legend: {},
  };
  return chart(traces, selector ? roomy(layout) : layout, selector);
}
