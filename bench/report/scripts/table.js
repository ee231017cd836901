// The sortable table of every point, and its downloads.

const TABLE_ROWS = 50;
const PLACE = ["run_name", "dataset", "profile", "batch", "runtime", "precision", "threads", "k"];

async function download(name) {
  // The byte-order mark is what tells Excel that the file is UTF-8.
  const file = new Blob(["\ufeff", await unpack(`${name}-csv`).blob()], { type: "text/csv" });
  const href = URL.createObjectURL(file);
  h("a", { href, download: `${name}.csv` }).click();
}

function renderTable() {
  const varies = (column) =>
    distinct(points.map((point) => point[column]).filter((v) => v != null)).length > 1;
  const place = PLACE.filter(varies);
  const scores = distinct(
    arenas
      .filter((a) => a.score)
      .flatMap((a) => [judged(a, a.score), a.score, study.top1[a.score] ?? a.score]),
  );
  const figures = [...mainCosts(points), ...scores].filter((column) => has(points, column));
  const state = { column: null, descending: false, words: [] };
  const mixed = distinct(arenas.map((arena) => arena.simulated)).length > 1;
  const holder = h("div");

  const row = (point) =>
    h(
      "tr",
      h(
        "td",
        h("button.link", { onclick: () => openDetail(point) }, point.variant),
        pointBadges(point),
        mixed && point.arena.simulated && badge("simulated", "warn"),
      ),
      place.map((column) => h("td", show(column, point[column]))),
      point.status === "ok"
        ? figures.map((column) => figureCell(point, column))
        : h(
            "td",
            { colspan: figures.length },
            h("span.worse", `${point.status}: `),
            (point.error ?? "").split("\n")[0],
          ),
    );
  const header = (column) => {
    const onclick = () => {
      Object.assign(state, { column, descending: state.column === column && !state.descending });
      redraw();
    };
    const arrow = state.column === column ? (state.descending ? "\u00a0↓" : "\u00a0↑") : "";
    const button = h("button", { onclick }, fullLabel(column) + arrow);
    return figures.includes(column) ? [button] : button;
  };
  const collator = new Intl.Collator("en", { numeric: true });
  const order = (p, q) => {
    const [a, b] = [p[state.column], q[state.column]];
    if (a == null || b == null) return (a == null) - (b == null);
    return (state.descending ? -1 : 1) * (typeof a === "string" ? collator.compare(a, b) : a - b);
  };
  const matches = (point) => {
    const text = ["variant", "status", ...place]
      .map((column) => point[column])
      .join(" ")
      .toLowerCase();
    return state.words.every((word) => text.includes(word));
  };
  const redraw = () =>
    put(
      holder,
      grid(
        ["variant", ...place, ...figures].map(header),
        someRows(points.filter(matches).sort(order), row, TABLE_ROWS),
      ),
    );
  const oninput = (event) => (
    (state.words = event.target.value.toLowerCase().split(" ")),
    redraw()
  );

  redraw();
  put(
    byId("results"),
    h(
      "h2",
      "All results",
      h(
        "span.where",
        "folds and seeds rolled up",
        !mixed && arenas[0].simulated && badge("simulated data", "warn"),
      ),
    ),
    h(
      "div.card",
      h(
        "div.controls.screen-only",
        h("input", { type: "search", placeholder: "Filter", "aria-label": "Filter", oninput }),
        h("button.button", { onclick: () => download("points") }, "Download CSV"),
        h("button.button", { onclick: () => download("cases") }, "Download CSV by case"),
      ),
      holder,
    ),
  );
}
