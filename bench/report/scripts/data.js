// The data that payload.py packed into the page, and what the reader has selected.

const bytesOf = (base64) => {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
};

function unpack(name) {
  const packed = new Blob([bytesOf(byId(`block-${name}`).textContent)]);
  return new Response(packed.stream().pipeThrough(new DecompressionStream("gzip")));
}

const study = await unpack("study").json();
const { columns, arenas } = study;
columns.run_name = { label: "Run", kind: "text" };

const points = study.points.label.map((_, id) => {
  const point = Object.fromEntries(
    Object.entries(study.points).map(([name, all]) => [name, all[id]]),
  );
  return Object.assign(point, {
    id,
    run_name: study.runs[point.run].name,
    notes: point.notes?.split("\n") ?? [],
    missing: JSON.parse(point.missing ?? "{}"),
  });
});

for (const arena of arenas) {
  arena.points = arena.ids.map((id) => Object.assign(points[id], { arena }));
  // A note that every point carries, such as a busy machine, tells none from another.
  const ran = arena.points.filter((point) => point.status === "ok");
  const common = (ran[0]?.notes ?? []).filter((note) => ran.every((p) => p.notes.includes(note)));
  for (const point of arena.points) point.ownNotes = point.notes.filter((n) => !common.includes(n));
  arena.suiteBudget = structuredClone(arena.budget);
  for (const contest of arena.contests) {
    Object.assign(contest, { arena, points: contest.ids.map((id) => points[id]) });
  }
}

const blocks = new Map();
async function detailOf(point) {
  const block = Math.floor(point.id / study.pointsPerBlock);
  if (!blocks.has(block)) blocks.set(block, unpack(`details-${block}`).json());
  return (await blocks.get(block))[point.id % study.pointsPerBlock];
}

/** The contests of the suite's own objectives. */
const headline = arenas.flatMap((arena) => arena.contests.filter((c) => c.score === arena.score));

/** The column that decisions read: a score's validation twin, where there is one. */
const judged = (arena, column) => arena.judged[column] ?? column;
const has = (among, column) => among.some((point) => point[column] != null);
const trafficOf = (among) =>
  has(among, "dram_measured_mb") ? "dram_measured_mb" : "dram_modelled_mb";
const mainCosts = (among) => [
  "latency_p50_ms",
  "latency_p99_ms",
  "peak_memory_mib",
  "macs",
  trafficOf(among),
  "energy_mj",
  "model_bytes",
];

/** What the trade-off section shows. `hidden` holds "column=value" for each filter that is off. */
const view = { contest: null, cost: null, hidden: new Set() };
