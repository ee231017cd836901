// Where a model's time goes, by module, and its place under the machine's roofline.

/** What one row lacks, the sum lacks. */
const sumOf = (rows, index) =>
  rows.every((row) => row[index] != null) ? rows.reduce((sum, row) => sum + row[index], 0) : null;

/**
 * [name, latency, MACs, bytes, kernels, the modules inside] for each top-level module. What the
 * model does itself is split by function, or it would be one large row that tells nothing.
 */
const topModules = (modules) =>
  [...groupBy(modules, ([name]) => (name[0] === "(" ? name : name.split(/[. ]/)[0]))].map(
    ([name, rows]) => [name, ...[1, 2, 3, 4].map((i) => sumOf(rows, i)), rows],
  );

const LAYER_HEADERS = ["", ["Time"], ["Share"], ["Kernels"], ["MACs"], ["DDR (modelled)"]];

const layerRow = (selector, name, [, ms, macs, bytes, kernels], total) =>
  h(
    selector,
    h("td.layer", name),
    h("td", ms > 0 && h("span.bar", { style: `width: ${(100 * ms) / total}%` })),
    num(show("latency_p50_ms", ms)),
    num(ms == null || !total ? "–" : `${Math.round((100 * ms) / total)}%`),
    num(kernels),
    num(show("macs", macs)),
    num(show("model_bytes", bytes)),
  );

const slowestPanel = (header, key, name) => (point, detail) =>
  detail[key] &&
  grid(
    [header, ...LAYER_HEADERS],
    detail[key].map((row) => layerRow("tr", name(row[0]), row, sumOf(detail.modules, 1))),
  );
const operatorsPanel = slowestPanel("Operator", "operators", (op) => op);
const kernelsPanel = slowestPanel("Kernel", "kernels", ([place, op, shapes]) => [
  [place, op].filter(Boolean).join(": "),
  h("div", h("small", shapes)),
]);

function modulesPanel(point, { modules }) {
  if (!modules) return point.missing.layers_raw_ms && h("p.muted", point.missing.layers_raw_ms);
  const total = sumOf(modules, 1);
  const rows = topModules(modules).map((module) => {
    const inside = module.at(-1);
    const inner = () => inside.map((one) => layerRow("tr.inner", one[0], one, total));
    const name = inside.length > 1 ? unfolder(module[0], inner) : inside[0][0];
    return layerRow("tr", name, module, total);
  });
  const rest = point.layers_remainder_ms;
  return [
    grid(["Module", ...LAYER_HEADERS], rows),
    rest != null &&
      h(
        "p",
        h(
          "small",
          `Outside any layer: ${showChange("latency_p50_ms", rest)}. As profiled, before the profiler's own cost was removed, the layers took ${show("layers_raw_ms", point.layers_raw_ms)}.`,
        ),
      ),
  ];
}

function rooflinePanel(point, { modules }) {
  const roof = study.runs[point.run].rooflines[point.profile];
  const traffic = trafficOf([point]);
  if (!roof || !point.flops || !point.latency_p50_ms) return null;
  const ridge = roof.gflops / roof.dram_gbps;
  const gflops = (flops, ms) => flops / ms / 1e6;
  // A model that fits in the cache moves almost nothing, and is drawn at the right-hand edge.
  const edge = ridge * 300;
  const place = (name, flops, ms, bytes) => ({
    name,
    x: Math.min(flops / bytes, edge),
    y: gflops(flops, ms),
  });
  const parts = topModules(modules ?? []).filter(
    ([, ms, macs, bytes]) => ms > 0 && macs > 0 && bytes != null,
  );
  const dots = parts.map(([name, ms, macs, bytes]) => place(name, 2 * macs, ms, bytes));
  const whole =
    point[traffic] == null
      ? []
      : [place("whole model", point.flops, point.latency_p50_ms, point[traffic] * 1e6)];
  const start = Math.min(ridge / 10, ...[...dots, ...whole].map(({ x }) => x / 2));
  const marks = (some, marker) => ({
    x: some.map(({ x }) => x),
    y: some.map(({ y }) => y),
    hovertext: some.map(({ name }) => plain(name)),
    mode: "markers",
    hoverinfo: "text",
    marker,
  });
  const traces = [
    {
      x: [start, ridge, edge * 1.5],
      y: [start * roof.dram_gbps, roof.gflops, roof.gflops],
      mode: "lines",
      line: { color: INK, width: 1.5 },
      hoverinfo: "skip",
    },
    marks(dots, { color: "#fff", size: 7, line: { color: PALETTE[0], width: 1.5 } }),
    marks(whole, { color: PALETTE[1], size: 12, symbol: "diamond" }),
  ];
  const log = { type: "log", dtick: 1, tickformat: ",~r" };
  const reached = gflops(point.flops, point.latency_p50_ms);
  const diamond = whole.length
    ? `Diamond: the whole model, by ${labelOf(traffic)}${whole[0].x === edge ? "; it fits in the cache, so it lies further right than drawn" : ""}. `
    : `No DDR traffic to place the whole model by: ${whyMissing(point, traffic)}. `;
  return h(
    "figure",
    chart(traces, { xaxis: axis("FLOPs per byte", log), yaxis: axis("GFLOP/s", log) }),
    h(
      "figcaption",
      `It reaches ${digits.format(reached)} of ${digits.format(roof.gflops)} GFLOP/s, the roof in FP32. `,
      diamond,
      dots.length > 0 && "Circles: modules, by modelled bytes.",
    ),
  );
}
