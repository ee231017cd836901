// What every chart shares.

// Okabe and Ito's colours, which colour-blind readers tell apart; shapes repeat the distinction.
const PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#17212b"];
const SHAPES = [
  "circle",
  "square",
  "diamond",
  "triangle-up",
  "triangle-down",
  "hexagon",
  "pentagon",
  "cross",
];
const INK = "#17212b";
const MUTED = "#5a6775";
const FONT = getComputedStyle(document.body).fontFamily;
const cycle = (list, index) => list[index % list.length];

/** Plotly reads tags and entities in its labels. */
const plain = (text) =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

const axis = (title, more = {}) => ({
  title: { text: plain(title), font: { size: 12 }, standoff: 8 },
  gridcolor: "#edf0f3",
  linecolor: "#c5cdd6",
  showline: true,
  zeroline: false,
  fixedrange: true,
  ...more,
});

/** An axis for a column, in the unit that suits `values`: divide by `size` to plot. */
function scaledAxis(column, values, label = fullLabel(column)) {
  const known = values.filter((value) => value != null);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const log = low > 0 && high / low > 8;
  const [unit, size] = unitFor(column, log ? Math.sqrt(low * high) : high);
  const title = [label, unit, log && "log scale"].filter(Boolean).join(", ");
  const ticks = log
    ? {
        type: "log",
        dtick: high / low > 3000 ? 1 : "D2",
        minorloglabels: "complete",
        tickformat: ",~r",
      }
    : { type: "linear" };
  return { size, log, low, high, layout: axis(title, ticks) };
}

/** For a large chart: it zooms, and its margins fit its labels and legend. */
const roomy = ({ xaxis, yaxis, ...layout }) => ({
  ...layout,
  margin: { autoexpand: true },
  xaxis: { ...xaxis, automargin: true, fixedrange: false },
  yaxis: { ...yaxis, automargin: true, fixedrange: false },
});

const guide = (ends, more = {}) => ({
  type: "line",
  line: { color: MUTED, width: 1, dash: "dot" },
  ...ends,
  ...more,
});
const guideAtX = (x) => guide({ x0: x, x1: x, yref: "paper", y0: 0, y1: 1 });

/** `onclick` is given the `customdata` of what was clicked. */
async function draw(element, traces, { margin, ...layout }, onclick = null) {
  const first = !element.data;
  await Plotly.react(
    element,
    traces,
    {
      font: { family: FONT, size: 11, color: MUTED },
      // Margins that Plotly finds by itself take a second pass, which doubles a chart's time.
      margin: { l: 56, r: 12, t: 12, b: 42, autoexpand: false, ...margin },
      hovermode: "closest",
      hoverlabel: { bgcolor: "#fff", bordercolor: "#c5cdd6", align: "left", font: { color: INK } },
      showlegend: false,
      legend: {
        orientation: "h",
        x: 0,
        y: 1,
        yanchor: "bottom",
        itemclick: false,
        itemdoubleclick: false,
      },
      ...layout,
    },
    { displayModeBar: false, responsive: true, showTips: false, doubleClick: "reset" },
  );
  if (first && onclick) {
    element.on(
      "plotly_click",
      ({ points: [hit] }) => hit.customdata != null && onclick(hit.customdata),
    );
  }
}

const waiting = [];

/** A chart that is drawn after the text around it has appeared. */
function chart(traces, layout, selector = "div.chart") {
  const element = h(selector);
  if (waiting.push([element, traces, layout]) === 1) afterPaint(drawNext);
  return element;
}

const afterPaint = (work) => requestAnimationFrame(() => setTimeout(work));

/** One chart to a task, so that a click can come between two. */
function drawNext() {
  const [element, traces, layout] = waiting.shift();
  if (waiting.length) setTimeout(drawNext);
  if (element.isConnected) draw(element, traces, layout);
}

/** Plotly keeps a listener for each chart until it is purged. */
const dropCharts = (element) => element.querySelectorAll(".js-plotly-plot").forEach(Plotly.purge);

function fitChartsToPaper() {
  for (const layer of document.querySelectorAll(".main-svg")) {
    layer.setAttribute(
      "viewBox",
      `0 0 ${layer.getAttribute("width")} ${layer.getAttribute("height")}`,
    );
  }
}
addEventListener("beforeprint", fitChartsToPaper);
addEventListener("afterprint", () =>
  document.querySelectorAll(".main-svg").forEach((layer) => layer.removeAttribute("viewBox")),
);
