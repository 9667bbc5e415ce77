// The drawing pad.
import { InferenceSession, Tensor } from "linnet-runtime";
import { bar, byId, duration, element } from "./dom.js";

type Stroke = [x: number, y: number][];

// The network learnt on thick digits that fill 32 rows, averaged down to 8 by 8.
const FINE = 32;
const SIDE = 8;
const PEN = 5.5;

const pad = byId<HTMLCanvasElement>("pad");
let strokes: Stroke[] = [];

function paint(on: CanvasRenderingContext2D, lines: Stroke[], lineWidth: number): void {
  Object.assign(on, { lineWidth, lineCap: "round", lineJoin: "round" });
  on.beginPath();
  for (const line of lines) {
    on.moveTo(...line[0]);
    for (const [x, y] of line) on.lineTo(x + 0.01, y);
  }
  on.stroke();
}

function toImage(lines: Stroke[]): Tensor {
  const [[left, width], [top, height]] = [0, 1].map((axis) => {
    const places = lines.flat().map((point) => point[axis]);
    return [Math.min(...places), Math.max(...places) - Math.min(...places)];
  });
  const down = (FINE - PEN) / Math.max(height, width / 2, 1);
  const across = Math.min(down, (0.66 * FINE - PEN) / Math.max(width, 1));
  const fitted = lines.map(
    (line): Stroke =>
      line.map(([x, y]) => [
        FINE / 2 + (x - left - width / 2) * across,
        FINE / 2 + (y - top - height / 2) * down,
      ]),
  );
  const fine = Object.assign(element("canvas"), { width: FINE, height: FINE }).getContext("2d")!;
  paint(fine, fitted, PEN);
  const { data } = fine.getImageData(0, 0, FINE, FINE);
  const pixels = new Float32Array(SIDE * SIDE);
  for (let i = 0; i < FINE * FINE; i++)
    pixels[(Math.floor(i / FINE) >> 2) * SIDE + (i % FINE >> 2)] += data[4 * i + 3] / 255 / 16;
  return new Tensor("float32", pixels, [1, 1, SIDE, SIDE]);
}

function showScores(scores: number[], note: string): void {
  const best = Math.max(...scores);
  byId("digit").textContent = best ? String(scores.indexOf(best)) : "";
  byId("digit-note").textContent = note;
  const percent = (score: number) => element("span", `${Math.round(100 * score)}%`);
  byId("scores").replaceChildren(
    ...scores.map((score, digit) =>
      element("li", element("span", String(digit)), bar(score), percent(score)),
    ),
  );
}

async function redraw(session: InferenceSession): Promise<void> {
  const shown = strokes;
  const context = pad.getContext("2d")!;
  context.clearRect(0, 0, pad.width, pad.height);
  context.strokeStyle = getComputedStyle(pad).color;
  paint(context, shown, pad.width / 16);
  if (!shown.length) return showScores(Array(10).fill(0), "Use a finger or the mouse.");
  const image = toImage(shown);
  const start = performance.now();
  const { probabilities } = await session.run({ image });
  const note = `Read in ${duration(performance.now() - start)}`;
  if (shown === strokes) showScores([...(probabilities.data as Float32Array)], note);
}

export async function startDigits(model: Blob): Promise<InferenceSession> {
  const session = await InferenceSession.create(model);
  const extend = ({ offsetX, offsetY }: PointerEvent) => {
    const scale = pad.width / pad.clientWidth;
    strokes.at(-1)?.push([offsetX * scale, offsetY * scale]);
    return redraw(session);
  };
  pad.onpointerdown = (event) => {
    pad.setPointerCapture(event.pointerId);
    strokes.push([]);
    return extend(event);
  };
  pad.onpointermove = (event) => pad.hasPointerCapture(event.pointerId) && extend(event);
  byId("clear").onclick = () => ((strokes = []), redraw(session));
  await redraw(session);
  return session;
}
