// Loads the files that it is given, times the model, and shows where the time goes.
import { InferenceSession, type Step } from "linnet-runtime";
import { bar, byId, duration, element } from "./dom.js";
import { drawGraph } from "./graph.js";
import { guessSizes, makeFeeds } from "./samples.js";

const TIMING_MS = 500;
const MOST_RUNS = 200;
const MOST_KERNELS = 16;

let current: InferenceSession | undefined;
let turn = Promise.resolve();

/** One thing at a time, so that timings do not overlap. */
function inTurn(work: () => Promise<void>): void {
  turn = turn.then(async () => {
    byId("error").textContent = "";
    await work().catch((error: Error) => (byId("error").textContent = error.message));
  });
}

/** The steps of several runs after the first, each with its share of their mean. */
async function profile(
  session: InferenceSession,
  feeds: InferenceSession.FeedsType,
): Promise<[Step[], number]> {
  await session.run(feeds);
  session.startProfiling();
  let runs = 0;
  for (
    const end = performance.now() + TIMING_MS;
    !runs || (runs < MOST_RUNS && performance.now() < end);
    runs++
  )
    await session.run(feeds);
  return [
    session.endProfiling().map((step) => ({ ...step, milliseconds: step.milliseconds / runs })),
    runs,
  ];
}

function totalsBy<Key>(steps: Step[], keyOf: (step: Step) => Key): Map<Key, number> {
  const totals = new Map<Key, number>();
  for (const step of steps)
    totals.set(keyOf(step), (totals.get(keyOf(step)) ?? 0) + step.milliseconds);
  return totals;
}

function show(session: InferenceSession, steps: Step[], runs: number): number {
  const total = steps.reduce((sum, step) => sum + step.milliseconds, 0);
  const slowest = [...totalsBy(steps, (step) => step.kernel)].sort((a, b) => b[1] - a[1]);
  const rows = slowest.slice(0, MOST_KERNELS).map(([kernel, time]) => {
    const count = Math.round(steps.filter((step) => step.kernel === kernel).length / runs);
    const cells = [kernel, String(count), duration(time), bar(total && time / total)];
    return element("tr", ...cells.map((cell) => element("td", cell)));
  });
  const view = byId("graph");
  byId("kernels").replaceChildren(...rows);
  view.replaceChildren(
    drawGraph(
      session.graph,
      totalsBy(steps, (step) => step.node),
    ),
  );
  view.scrollTo((view.scrollWidth - view.clientWidth) / 2, 0);
  return total;
}

async function measure(
  session: InferenceSession,
  about: string,
  sizes: Map<string, number>,
): Promise<void> {
  if (session !== current) return;
  show(session, [], 1);
  byId("summary").textContent = about;
  const total = show(session, ...(await profile(session, makeFeeds(session.inputMetadata, sizes))));
  byId("summary").append(" A run takes ", element("strong", duration(total)), ".");
}

function offerSizes(sizes: Map<string, number>, onChange: () => void): void {
  const fields = [...sizes].map(([name, size]) => {
    const field = Object.assign(element("input"), {
      type: "number",
      min: "0",
      value: String(size),
      required: true,
    });
    field.onchange = () =>
      field.reportValidity() && (sizes.set(name, field.valueAsNumber), onChange());
    return element("label", name, field);
  });
  byId("sizes").replaceChildren(...fields);
}

async function open(files: File[]): Promise<void> {
  const model = files.find(({ name }) => /\.(onnx|ort)$/i.test(name)) ?? files[0];
  const externalData = files
    .filter((file) => file !== model)
    .map((data) => ({ path: data.name, data }));
  for (const id of ["graph", "kernels", "sizes"]) byId(id).replaceChildren();
  byId("summary").textContent = model.name;
  await current?.release();
  current = undefined;
  const start = performance.now();
  const session = (current = await InferenceSession.create(model, {
    externalData,
    keepGraph: true,
  }));
  const about = `${model.name} loaded in ${duration(performance.now() - start)}, as ${session.graph.nodes.length} steps.`;
  const sizes = guessSizes(session.inputMetadata);
  offerSizes(sizes, () => inTurn(() => measure(session, about, sizes)));
  await measure(session, about, sizes);
}

/** A model, and any files of its external data. */
export function inspect(files: File[]): void {
  if (files.length) inTurn(() => open(files));
}
