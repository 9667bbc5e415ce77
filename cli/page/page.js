// Draws the data of cli/page.c. A model's text only ever becomes text nodes.
const $ = id => document.getElementById(id);
const data = JSON.parse($("data").textContent), values = data.graph.values;
const COLOURS = ["#e08a00", "#2e9e5b", "#9a5fd0", "#d6508f", "#16a3b5", "#8c8c2a"];
const CPU_COLOUR = "#4a86d4", NO_COLOUR = "#8a949f", MOST_ROWS = 200;

// ---- Words and elements ----

const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const short = number => String(Number(number.toPrecision(3)));
const timeText = ms =>
  ms < 1 ? `${short(1000 * ms)} µs` : ms < 1000 ? `${short(ms)} ms` : `${short(ms / 1000)} s`;
const shapeText = v => (v?.shape ? `[${v.shape.map(size => size ?? "?").join(", ")}]` : "");
const valueText = v => `${v.type ?? ""} ${shapeText(v)}`.trim();
const clip = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

// The names of axes give way before their sizes do.
function briefShape(v, room) {
  if (shapeText(v).length <= room) return shapeText(v);
  const shape = v.shape.map(size => (typeof size === "string" ? clip(size, 4) : size));
  return shapeText({ shape });
}

function bytesText(bytes) {
  const unit = Math.min(3, Math.floor(Math.log10(Math.max(bytes, 1)) / 3));
  return `${short(bytes / 1000 ** unit)} ${["bytes", "kB", "MB", "GB"][unit]}`;
}

function html(tag, ...children) {
  const element = document.createElement(tag);
  for (const child of children.flat()) if (child) element.append(child);
  return element;
}

function svg(parent, tag, attributes, text = "") {
  const element = document.createElementNS($("graph").namespaceURI, tag);
  for (const key in attributes) element.setAttribute(key, attributes[key]);
  element.textContent = text;
  return parent.appendChild(element);
}

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// ---- The model ----

const computing = data.graph.nodes;
const port = (kernel, about, inputs, outputs) =>
  ({ isPort: true, kernel, name: about.name, device: "", inputs, outputs, attributes: {} });
const nodes = [
  ...data.graph.inputs.map((v, i) => port("Input", data.inputs[i], [], [v])),
  ...computing,
  ...data.graph.outputs.map((v, i) => port("Output", data.outputs[i], [v], [])),
];
const byDevice = groupBy(computing.filter(node => node.device), node => node.device);
const byPart = groupBy(computing, node => node.part);
const accelerators = [...byDevice.keys()].filter(device => device !== "cpu");
const colourOf = device => device === "cpu" ? CPU_COLOUR
  : COLOURS[accelerators.indexOf(device) % COLOURS.length] ?? NO_COLOUR;
const reasonsOf = placed =>
  Object.entries(placed.declined).map(([who, why]) => `Not ${who}: ${why}`);
const sumOf = (items, key) => items.reduce((sum, item) => sum + (item[key] ?? 0), 0);
const mostOf = (items, key) => items.reduce((most, item) => Math.max(most, item[key] ?? 0), 0);
const totalMs = sumOf(data.steps ?? [], "ms");

function connect() {
  const placed = groupBy(data.placement ?? [], p => `${p.part} ${p.name}`);
  for (const node of nodes) {
    node.before = [...new Set(node.inputs.map(v => values[v].maker).filter(Boolean))];
    node.after = [];
    for (const other of node.before) other.after.push(node);
    for (const v of node.outputs) values[v].maker = node;
    node.reasons = [...new Set(placed.get(`${node.part} ${node.name}`)?.flatMap(reasonsOf))];
    const names = node.outputs.map(v => values[v].name);
    const words = [node.name, node.kernel, node.device, ...names, ...node.reasons];
    node.words = words.join("\n").toLowerCase();
  }
}

// A device's steps are its own. Each counts towards the node of its name, or else its part's first.
function shareOutSteps() {
  const named = groupBy(computing, node => `${node.part} ${node.name}`);
  for (const step of data.steps ?? []) {
    const candidates = named.get(`${step.part} ${step.name}`) ?? byPart.get(step.part);
    step.owner = computing[step.node] ?? candidates?.[0];
    if (!step.owner) continue;
    (step.owner.steps ??= []).push(step);
    step.owner.ms = (step.owner.ms ?? 0) + step.ms;
  }
  for (const [part, steps] of groupBy(data.steps ?? [], step => step.part)) {
    const members = byPart.get(part) ?? [], [step] = steps;
    if (steps.length > 1 || members.length < 2 || step.device === "cpu") continue;
    step.owner.standsFor = `Part ${part}: ${step.kernel}`;
    for (const node of members) node.partMs = step.ms;
  }
}

// ---- The graph ----

const view = $("view");
let size, scale = 1, chosen = null, litEdges;

function drawNode(layer, node, slowest) {
  const transform = `translate(${node.x - BOX.width / 2} ${node.y})`;
  const kind = `node${node.reasons.length ? " fallback" : ""}`;
  const g = node.element = svg(layer, "g", { class: kind, transform });
  g.style.setProperty("--device", colourOf(node.device));
  g.onclick = () => choose(node, false);
  svg(g, "title", {}, `${node.kernel}\n${node.name}`);
  svg(g, "rect", { class: "box", width: BOX.width, height: BOX.height, rx: node.isPort ? 20 : 5 });
  const x = node.isPort ? 16 : 8, room = node.steps ? 25 : 32;
  const shape = briefShape(values[node.outputs[0] ?? node.inputs[0]], room);
  svg(g, "text", { class: "kernel", x, y: 16 }, clip(node.isPort ? node.name : node.kernel, 24));
  svg(g, "text", { x, y: 31 }, clip(shape || (node.isPort ? node.kernel : node.name), room));
  if (!node.steps) return;
  svg(g, "text", { class: "time", x: BOX.width - 8, y: 31 }, timeText(node.ms));
  if (node.standsFor) svg(g, "text", { class: "time", x: BOX.width - 8, y: 16 }, "whole part");
  const width = (BOX.width - 8) * node.ms / (slowest || 1);
  svg(g, "rect", { class: "heat", x: 4, y: BOX.height - 5, width, height: 3 });
}

function drawGraph() {
  size = layOut(nodes);
  const graph = $("graph"), slowest = mostOf(nodes, "ms");
  graph.setAttribute("viewBox", `0 0 ${size.width} ${size.height}`);
  for (const node of nodes)
    for (const from of node.before) {
      const crosses = from.device && node.device && from.device !== node.device;
      svg(graph, "path", { d: edgePath(from, node), class: crosses ? "crossing" : "" });
    }
  litEdges = svg(graph, "path", { class: "lit" });
  for (const node of nodes) drawNode(graph, node, slowest);
}

// The point at `x` and `y` of the window stays where it is.
function zoom(to, x = view.clientWidth / 2, y = view.offsetTop + view.clientHeight / 2) {
  const graph = $("graph"), before = graph.getBoundingClientRect();
  const factor = Math.min(Math.max(to, 0.05), 3) / scale;
  scale *= factor;
  graph.style.width = `${size.width * scale}px`;
  graph.style.height = `${size.height * scale}px`;
  graph.classList.toggle("far", scale < 0.35);
  const after = graph.getBoundingClientRect();
  view.scrollBy(after.left + (x - before.left) * factor - x,
                after.top + (y - before.top) * factor - y);
}

function reveal(node) {
  view.scrollTo(node.x * scale - view.clientWidth / 2, node.y * scale - view.clientHeight / 2);
}

function choose(node, moves = true) {
  chosen?.element.classList.remove("chosen");
  chosen = node;
  node?.element.classList.add("chosen");
  const edges = node ? [...node.before.map(o => [o, node]), ...node.after.map(o => [node, o])] : [];
  litEdges.setAttribute("d", edges.map(([from, to]) => edgePath(from, to, true)).join(""));
  if (node && moves) {
    if (scale < 0.5) zoom(1);
    reveal(node);
  }
  showPanel();
  drawStrip();
}

// ---- The panel ----

let found = [];

function row(label, detail, figure, action, device) {
  const text = html("span", label, detail && html("small", detail));
  const element = html(action ? "button" : "div", text, html("span", figure));
  element.className = "row";
  element.onclick = action;
  if (device) element.style.setProperty("--device", colourOf(device));
  return element;
}

const paragraph = text => html("p", text);
const shareText = ms => `${timeText(ms)} · ${short(100 * ms / (totalMs || 1))}%`;
const nodeRow = node =>
  row(node.standsFor ?? node.kernel, node.name, node.steps && shareText(node.ms),
      () => choose(node), node.device);
const entry = ([key, value]) => [html("dt", key), html("dd", value)];
const table = pairs => (pairs.length ? [html("dl", pairs.flatMap(entry))] : []);

function section(title, items, rowOf = item => item) {
  const more = items.length > MOST_ROWS && html("p", `and ${items.length - MOST_ROWS} more`);
  return items.length ? [html("h3", title), ...items.slice(0, MOST_ROWS).map(rowOf), more] : [];
}

function valueRow(place) {
  const v = values[place], maker = v.maker !== chosen && v.maker;
  return row(v.name, valueText(v), v.maker ? "" : "constant",
             maker ? () => choose(maker) : null, maker?.device);
}

function nodePanel(node) {
  const facts = node.device ? [["Device", node.device], ["Part", String(node.part)]] : [];
  if (node.partMs) facts.push(["Time of the whole part", shareText(node.partMs)]);
  if (node.steps && !node.standsFor) {
    const flops = sumOf(node.steps, "flops"), [first] = node.steps;
    facts.push(["Time", shareText(node.ms)]);
    if (node.steps.length > 1) facts.push(["Steps", String(node.steps.length)]);
    else facts.push(["Ran as", `${first.kernel} ${first.shape}`]);
    if (flops && node.ms) facts.push(["Speed", `${short(flops / node.ms / 1e6)} GFLOP/s`]);
    facts.push(["Memory in use", bytesText(mostOf(node.steps, "bytes_in_use"))]);
  }
  return [
    row("‹ Back", "", "Esc", () => choose(null)),
    html("h2", node.kernel), html("p", node.name), ...table(facts),
    ...section("Why it fell back", node.reasons, paragraph),
    ...section("Inputs", node.inputs, valueRow),
    ...section("Outputs", node.outputs, valueRow),
    ...section("Read by", node.after, nodeRow),
    ...section("Attributes", table(Object.entries(node.attributes))),
  ];
}

// Fused nodes are gone from the graph, so the reasons are listed from the placement.
function fallbackRows() {
  const pairs = (data.placement ?? []).flatMap(p => reasonsOf(p).map(reason => ({ reason, p })));
  return [...groupBy(pairs, pair => pair.reason)].map(([reason, some]) => {
    const operators = [...new Set(some.map(({ p }) => p.operator))].join(", ");
    return row(reason, operators, count(some.length, "node"), () => search(reason));
  });
}

function overviewPanel() {
  const kinds = [...groupBy(computing, node => node.kernel)].map(([kernel, some]) =>
    ({ kernel, n: some.length, ms: sumOf(some.filter(node => !node.standsFor), "ms") }));
  kinds.sort((a, b) => b.ms - a.ms || b.n - a.n);
  const kindRow = ({ kernel, n, ms }) =>
    row(`${kernel} × ${n}`, "", ms ? shareText(ms) : "", () => search(kernel));
  const portRow = node => row(node.name, valueText(values[node.outputs[0] ?? node.inputs[0]]),
                              node.kernel.toLowerCase(), () => choose(node));
  const slowest = computing.filter(node => node.steps).sort((a, b) => b.ms - a.ms);
  return [
    ...section("Cannot run; this is the file's own graph", data.unsupported, paragraph),
    ...section("Notes", data.notes ?? [], paragraph),
    ...section("Fallback", fallbackRows()),
    ...section("Slowest", slowest.slice(0, 8), nodeRow),
    ...section(data.device ? "Kernels" : "Operators", kinds, kindRow),
    ...section("Inputs and outputs", nodes.filter(node => node.isPort), portRow),
    ...section("Profiled with", table((data.feeds ?? []).map(v => [v.name, valueText(v)]))),
    ...section("Metadata", table(Object.entries(data.metadata).map(([k, v]) => [k, clip(v, 300)]))),
  ];
}

function showPanel() {
  const matches = () =>
    found.length ? section(`${found.length} found`, found, nodeRow) : [html("h3", "Nothing found")];
  const parts = chosen ? nodePanel(chosen) : $("search").value ? matches() : overviewPanel();
  $("panel").replaceChildren(...parts.filter(Boolean));
  $("panel").scrollTop = 0;
}

function search(text) {
  $("search").value = text;
  found = text ? nodes.filter(node => node.words.includes(text.toLowerCase())) : [];
  const hits = new Set(found);
  for (const node of nodes) node.element.classList.toggle("found", hits.has(node));
  $("graph").classList.toggle("searching", Boolean(text));
  choose(null);
  if (found.length) reveal(found[0]);
}

// ---- The strip: the run from left to right, with the memory in use above it ----

const bars = data.steps ?? computing.map(owner => ({ ...owner, owner, ms: 1 }));
const peaks = [...groupBy(data.steps ?? [], step => step.device)].map(([device, steps]) =>
  ({ device, bytes: mostOf(steps, "bytes_in_use") }));

function drawStrip() {
  const strip = $("strip"), pen = strip.getContext("2d"), style = getComputedStyle(strip);
  const width = strip.width = strip.clientWidth * devicePixelRatio;
  const height = strip.height = strip.clientHeight * devicePixelRatio;
  const band = 20 * devicePixelRatio, top = height - band, unit = width / (sumOf(bars, "ms") || 1);
  const peak = Math.max(1, ...peaks.map(p => p.bytes)), hits = new Set(found);
  const areas = new Map(peaks.map(p => [p.device, new Path2D()]));
  let x = 0;
  for (const bar of bars) {
    [bar.left, bar.right] = [x, x += bar.ms * unit];
    const left = Math.floor(bar.left), wide = Math.floor(bar.right) - left;
    const tall = (top - 8) * (bar.bytes_in_use ?? 0) / peak;
    pen.fillStyle = colourOf(bar.device);
    areas.get(bar.device)?.rect(left, top - 3 - tall, Math.max(wide, 1), tall);
    pen.globalAlpha = hits.size && !hits.has(bar.owner) ? 0.25 : 1;
    pen.fillRect(left, top, wide > 3 ? wide - 1 : wide, band);
  }
  pen.globalAlpha = 0.4;
  for (const [device, area] of areas) {
    pen.fillStyle = colourOf(device);
    pen.fill(area);
  }
  pen.globalAlpha = 1;
  pen.fillStyle = style.color;
  for (const bar of bars)
    if (bar.owner === chosen) pen.fillRect(bar.left, top, Math.max(bar.right - bar.left, 2), band);
}

function barAt(event) {
  return bars.find(bar => event.offsetX * devicePixelRatio < bar.right) ?? bars.at(-1);
}

function showCaption(bar) {
  const memory = peaks.map(p => `${bytesText(p.bytes)} on ${p.device}`).join(" and ");
  const timed = bar && data.steps
    ? ` · ${shareText(bar.ms)} · ${bytesText(bar.bytes_in_use)} in use` : "";
  $("caption").textContent = bar ? `${bar.kernel} · ${bar.device}${timed} · ${bar.name}`
    : data.steps ? `Steps over ${timeText(totalMs)} (medians of ${data.profiled_runs} runs), ` +
                   `and memory in use: at most ${memory || "none"}.`
    : "The nodes in running order. Click to go there.";
}

// ---- Start ----

function showHeader() {
  $("title").textContent = document.title = data.model;
  const inFile = count(Object.values(data.operators).reduce((a, b) => a + b, 0), "node");
  const optimised = computing.length.toLocaleString("en");
  $("facts").textContent = [
    data.device ? `${inFile} in the file, ${optimised} optimised` : inFile,
    `${bytesText(data.weight_bytes)} of weights`, `opset ${data.opset}`, data.device,
  ].filter(Boolean).join(" · ");
  for (const [device, some] of byDevice) {
    const button = html("button", `${device} · ${count(some.length, "node")}`);
    $("legend").append(button);
    button.style.setProperty("--device", colourOf(device));
    button.onclick = () => search(device);
  }
}

function onKey(event) {
  if (event.key === "Escape") {
    event.preventDefault();
    chosen ? choose(null) : search("");
  } else if (event.target === $("search")) {
    if (event.key === "Enter" && found.length)
      choose(found[(found.indexOf(chosen) + 1) % found.length]);
  } else if (event.key === "/") {
    event.preventDefault();
    $("search").focus();
  }
}

function listen() {
  $("in").onclick = () => zoom(scale * 1.4);
  $("out").onclick = () => zoom(scale / 1.4);
  $("fit").onclick = () =>
    zoom(Math.min(1, view.clientWidth / size.width, view.clientHeight / size.height));
  $("search").oninput = event => search(event.target.value);
  $("strip").onclick = event => choose(barAt(event)?.owner ?? null);
  $("strip").onpointermove = event => showCaption(barAt(event));
  $("strip").onpointerleave = () => showCaption();
  view.onpointermove = event => {
    if (event.buttons === 1 && event.pointerType === "mouse")
      view.scrollBy(-event.movementX, -event.movementY);
  };
  view.addEventListener("wheel", event => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoom(scale * Math.exp(-event.deltaY / 300), event.clientX, event.clientY);
  }, { passive: false });
  addEventListener("keydown", onKey);
  addEventListener("resize", drawStrip);
}

connect();
shareOutSteps();
showHeader();
showCaption();
$("strip").classList.toggle("timed", Boolean(data.steps));
drawGraph();
zoom(Math.max(0.8, Math.min(1, (view.clientWidth - 20) / size.width)));
if (nodes.length) reveal(nodes.reduce((top, node) => (node.y < top.y ? node : top)));
choose(null);
listen();
